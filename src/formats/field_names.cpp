#include "field_names.h"

#include <cctype>
#include <initializer_list>
#include <unordered_map>

#include "text_input.h"

namespace limn {
namespace {

using Names = std::unordered_map<std::string_view, FieldName>;

Names known_names() {
  Names known;
  const auto add = [&](Field field, std::initializer_list<std::string_view> names) {
    int rank = 0;
    for (const std::string_view name : names) known[name] = {field, rank++};
  };
  add(Field::kFile,
      {"filepath", "filename", "imagepath", "imgpath", "imagefile", "imagefilename", "imagename",
       "imgname", "file", "path", "image", "img", "photo", "picture", "images", "filenames"});
  add(Field::kId, {"cocoid", "imageid", "imgid", "photoid", "id"});
  add(Field::kCaption,
      {"captions", "sentences", "caption", "imagecaption", "captiontext", "raw", "sentence", "text",
       "comment", "comments", "descriptions", "description", "alttext", "prompt", "label"});
  add(Field::kSplit, {"split", "subset", "partition", "set"});
  return known;
}

}  // namespace

std::string bare_name(std::string_view name) {
  std::string bare = ascii_lower_case(trim(name));
  std::erase_if(bare, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  bare.erase(bare.find_last_not_of("0123456789") + 1);
  return bare;
}

bool names_a_folder(std::string_view name) {
  const std::string bare = bare_name(name);
  return bare == "folder" || bare == "directory" || bare == "dir" || bare == "filepath";
}

FieldName recognize_field(std::string_view name) {
  static const Names known = known_names();
  const auto found = known.find(bare_name(name));
  return found == known.end() ? FieldName() : found->second;
}

}  // namespace limn
