#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "commands.h"
#include "failure.h"
#include "limn/core/error.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "output.h"
#include "spelling.h"

namespace limn::cli {
namespace {

struct Command {
  std::string_view name;
  void (*run)(const Arguments&);
  std::string_view summary;
};

constexpr std::array kCommands{
    Command{"caption", caption, "Caption image files and folders"},
    Command{"translate", translate, "Translate text, line by line"},
    Command{"transcribe", transcribe, "Read lines and pages of handwriting"},
    Command{"train", train, "Fine-tune or train a captioner, a translator or a line reader"},
    Command{"eval", eval, "Score and compare models on a split or a folder"},
    Command{"info", info, "Say what a model is and how it was trained"},
    Command{"convert", convert, "Export a model, or rewrite a NeuralTalk2 checkpoint"},
    Command{"prepro", prepro,
            "Turn captions, parallel text or transcripts into a prepared data set"},
    Command{"score", score, "Score a file of predictions against references"},
    Command{"doctor", run_doctor, "Check the machine, and a run before it starts"},
    Command{"bench", bench, "Time the loader, training steps and captioning"},
    Command{"synth", synth, "Draw the sample data set"},
};

std::string usage() {
  std::string text =
      "limn captions pictures, and trains captioners, translators and line readers.\n\nUsage: limn "
      "COMMAND "
      "[FLAGS]\n\n";
  for (const Command& command : kCommands) {
    text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  }
  return text + "\n'limn COMMAND --help' lists a command's flags.";
}

/// A closed stream's number would go to the next file that is opened, and the log with it.
void open_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream)
      throw Error("a standard stream is closed, and /dev/null cannot be opened in its place");
  }
}

void dispatch(const Arguments& words) {
  if (words.empty()) throw UsageError("no command given\n\n" + usage());
  const std::string& first = words.front();
  if (first == "--version" || first == "-version") return print_line("limn " LIMN_VERSION);
  if (first == "help" && words.size() > 1) return dispatch({words[1], "--help"});
  if (first == "help" || first == "--help" || first == "-help" || first == "-h") {
    return print_line(usage());
  }
  const auto command = std::ranges::find(kCommands, first, &Command::name);
  if (command == kCommands.end()) {
    std::vector<std::string> names{"help", "--version"};
    for (const Command& each : kCommands) names.emplace_back(each.name);
    const std::string hint = did_you_mean(first, names);
    throw UsageError(fmt::format("there is no command '{}'{}", first,
                                 hint.empty() ? "\n\n" + usage() : "; " + hint));
  }
  command->run({words.begin() + 1, words.end()});
}

}  // namespace
}  // namespace limn::cli

int main(int argc, char** argv) {
  try {
    limn::cli::open_closed_streams();
    limn::set_message_filter(limn::cli::spell_flags);
    limn::catch_interrupts();
    limn::cli::dispatch({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception&) {
    const auto failure = limn::cli::Failure::current();
    failure.print();
    return failure.status;
  }
}
