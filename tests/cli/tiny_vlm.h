// A run's folder with a tiny pretrained model in model/, and a PEFT adapter in adapter/.
#pragma once

#include "cli/tiny_run.h"

namespace limn::test {

inline constexpr const char* kPicture = "shapes/images/000001.png";

template <class Base>
class WithTinyVlm : public Base {
 protected:
  void SetUp() override {
    Base::SetUp();
    this->launch.environment["HF_HUB_OFFLINE"] = "1";
    this->launch.environment["HF_HOME"] = this->folder / "hub";
    std::filesystem::copy(source_folder() / "data/fixtures/smolvlm", this->folder.path(),
                          std::filesystem::copy_options::recursive);
  }

  static Words finetune(const Words& flags) {
    return Words{"train", "--captions=shapes/captions.json", "--images_root=shapes/images",
                 "--start_from=model", "--learning_rate=0.02"} +
           flags;
  }

  std::string caption_of(const Words& flags) const {
    return this->run_json(Words{"caption", kPicture, "--max_length=8"} + flags).dump();
  }

  void amend(const Path& file, const std::string& patch) const {
    Json root = this->read_json(file);
    root.merge_patch(Json::parse(patch));
    this->folder.write(file, root.dump());
  }
};

using Finetune = WithTinyVlm<TinyRun>;

}  // namespace limn::test
