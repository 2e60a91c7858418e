// A double of libcuda.so.1. cuDNN compiles its attention engines as it plans them, and loads the
// code through the driver. Here that load succeeds, and every other call fails as in the toolkit's
// stub.

enum { kSuccess = 0, kStubLibrary = 34 };

static int any_code;

int cuLibraryLoadData(void** library) {
  *library = &any_code;
  return kSuccess;
}

int cuLibraryGetKernel(void** kernel) {
  *kernel = &any_code;
  return kSuccess;
}

int cuLibraryUnload(void) { return kSuccess; }

int cuGetErrorString(int status, const char** text) {
  *text = status == kSuccess ? "no error" : "there is no driver";
  return kSuccess;
}

// cuDNN uses no driver that lacks one of these.
#define REFUSED(name) int name(void) { return kStubLibrary; }
REFUSED(cuCtxGetCurrent)
REFUSED(cuCtxGetLimit)
REFUSED(cuCtxPopCurrent)
REFUSED(cuCtxPushCurrent)
REFUSED(cuDeviceGet)
REFUSED(cuDeviceGetCount)
REFUSED(cuDriverGetVersion)
REFUSED(cuGetErrorName)
REFUSED(cuInit)
REFUSED(cuKernelGetAttribute)
REFUSED(cuKernelSetAttribute)
REFUSED(cuLaunchCooperativeKernel)
REFUSED(cuLaunchKernel)
REFUSED(cuLaunchKernelEx)
REFUSED(cuLibraryLoadFromFile)
REFUSED(cuLinkAddData)
REFUSED(cuLinkComplete)
REFUSED(cuLinkCreate)
REFUSED(cuLinkDestroy)
REFUSED(cuOccupancyMaxPotentialClusterSize)
REFUSED(cuStreamGetCtx)
