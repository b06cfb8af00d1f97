// The `weft` command. This is the only file that sees CLI11.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/settings_values.h"
#include "base/status.h"
#include "config.h"
#include "host/files.h"
#include "host/nccl_conf.h"
#include "tools/command.h"
#include "tools/output.h"

namespace weft {
namespace {

std::vector<Command> all_commands() {
  return {
      run_command(),   env_command(),   probe_command(), topo_command(),  check_command(),
      bench_command(), stats_command(), why_command(),   trace_command(), config_command(),
  };
}

std::string examples_text(const std::string& examples) {
  std::string text = "Examples:";
  for (const std::string& line : fields(examples, "\n")) text += format("\n  {}", line);
  return text;
}

// CLI11 would take a path such as "[a,b]" for a list, so such a word ends in a NUL while it is
// parsed. CLI11 wants the words in reverse.
std::vector<std::string> words_to_parse(int count, char** argv) {
  std::vector<std::string> words;
  while (--count > 0) {
    std::string& word = words.emplace_back(argv[count]);
    if (word.ends_with(']')) word += '\0';
  }
  return words;
}

void add_option(CLI::App& parser, const Option& option) {
  if (option.value.empty()) {
    const auto set = [&option] { option.set(""); };
    parser.add_flag_callback(option.name, set, option.help);
    return;
  }
  CLI::Option* added = parser.add_option(option.name, CLI::callback_t(), option.help);
  const auto set = [&option](const std::string& word) {
    option.set(word.substr(0, word.find('\0')));
  };
  added->type_name(option.value)->each(set);
  if (option.repeats) added->take_all();
  if (!option.name.starts_with('-')) added->expected(0, -1)->allow_extra_args();
}

void add_command(CLI::App& parser, const Command& command) {
  CLI::App* added = parser.add_subcommand(command.name, command.summary);
  added->footer(examples_text(command.examples))->group("Commands");
  for (const Option& option : command.options) add_option(*added, option);
}

// A program's words are its own, whatever they look like, so the parser must not see them. They
// begin after "--", or at the first word that is no option. Returns the number of words before.
int take_program(const std::vector<Command>& commands, int argc, char** argv) {
  for (const Command& command : commands) {
    if (argc < 2 || command.name != argv[1] || !command.set_program) continue;
    int ours = 2;
    const auto at_separator = [&] { return ours < argc && std::string_view(argv[ours]) == "--"; };
    while (ours < argc && argv[ours][0] == '-' && !at_separator()) ++ours;
    command.set_program(argv + ours + (at_separator() ? 1 : 0));
    return ours;
  }
  return argc;
}

int run(int argc, char** argv) {
  adopt_nccl_conf();
  const std::vector<Command> commands = all_commands();
  CLI::App parser("Weft is a network plugin for NCCL and RCCL on libfabric.", "weft");
  parser.set_version_flag("--version", "weft " PACKAGE_VERSION);
  parser.require_subcommand(0, 1)->get_formatter()->label("SUBCOMMAND", "COMMAND");
  std::string first_examples;
  for (const Command& command : commands) {
    add_command(parser, command);
    first_examples += format("{}\n", fields(command.examples, "\n").front());
  }
  parser.footer(examples_text(first_examples + "weft COMMAND --help"));
  try {
    parser.parse(words_to_parse(take_program(commands, argc, argv), argv));
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(Status::invalid_argument, "{}; try --help", printable(error.what()));
  }
  for (const Command& command : commands) {
    if (!parser.got_subcommand(command.name)) continue;
    // `weft config` lists these among its other problems.
    if (command.name != "config") std::ranges::for_each(adopt_nccl_conf().refusals, complain);
    return command.run();
  }
  std::cerr << parser.help();
  return exit_usage;
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    return weft::run(argc, argv);
  } catch (const std::exception& error) {
    weft::complain(error.what());
    const auto* ours = dynamic_cast<const weft::Error*>(&error);
    const bool usage = ours != nullptr && ours->status() == weft::Status::invalid_argument;
    return usage ? weft::exit_usage : weft::exit_failure;
  }
}
