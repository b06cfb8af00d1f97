// This is the only file that sees CLI11.
#include "tools/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/status.h"
#include "config.h"
#include "host/files.h"

namespace weft {
namespace {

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
  added->footer(examples_text(command.examples))->group(command.summary.empty() ? "" : "Commands");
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

}  // namespace

int run_command_line(const Program& program, int argc, char** argv,
                     const std::function<int(const Command&)>& run) {
  CLI::App parser(program.summary, program.name);
  parser.set_version_flag("--version", program.name + " " PACKAGE_VERSION);
  parser.require_subcommand(0, 1)->get_formatter()->label("SUBCOMMAND", "COMMAND");
  std::string first_examples;
  for (const Command& command : program.commands) {
    add_command(parser, command);
    first_examples += command.examples.substr(0, command.examples.find('\n')) + '\n';
  }
  parser.footer(examples_text(first_examples + program.name + " COMMAND --help"));
  try {
    parser.parse(words_to_parse(take_program(program.commands, argc, argv), argv));
  } catch (const CLI::Success& request) {
    return parser.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Error(Status::invalid_argument, "{}; try --help", printable(error.what()));
  }
  for (const Command& command : program.commands) {
    if (parser.got_subcommand(command.name)) return run(command);
  }
  std::cerr << parser.help();
  return exit_usage;
}

}  // namespace weft
