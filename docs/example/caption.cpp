// Usage: caption MODEL IMAGE...
#include <limn/runtime/pipeline.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: caption MODEL IMAGE...\n";
    return 2;
  }
  const auto log = [](limn::LogLevel, std::string_view text) { std::cerr << text << '\n'; };
  limn::Pipeline pipeline = limn::Pipeline::load({argv[1]}, {}, log);

  limn::DecodeOptions options = pipeline.default_options();
  options.beam_size = 3;
  const std::vector<limn::Pipeline::Request> images(argv + 2, argv + argc);
  for (const limn::Pipeline::Result& result : pipeline.run(images, options))
    std::cout << (result.error.empty() ? result.text : "error: " + result.error) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
