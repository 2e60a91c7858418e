// Debian's libtiff links libjbig, which is under the GPL, for a compression that is hardly ever
// used. limn's packages carry this in its place: the functions that libtiff asks for, of which the
// decoder always fails. Their arguments are unused, and so are not declared.
extern "C" {

int jbg_dec_in() { return -1; }
const char* jbg_strerror() { return "JBIG is not in limn's packages; save the picture as PNG"; }

int jbg_newlen() { return 0; }
void jbg_dec_init() {}
void jbg_dec_free() {}

// These are reached only after decoding has succeeded, or when writing.
void jbg_dec_getimage() {}
void jbg_dec_getsize() {}
void jbg_enc_init() {}
void jbg_enc_out() {}
void jbg_enc_free() {}
}
