// The command line of `weft-nccl-bench`.
#include <algorithm>

#include "base/settings_values.h"
#include "base/status.h"
#include "compare.h"
#include "host/files.h"
#include "platform/saved_tuning.h"
#include "system.h"
#include "tools/output.h"
#include "tools/parser.h"

namespace weft::bench {
namespace {

Option file_option(const char* name, const char* help, bool is_new, std::string& target) {
  Option option = path_option(name, "FILE", help, target);
  option.set = [=, set = option.set](const std::string& path) {
    set(path);
    if (exists(path) != is_new) return;
    throw Error(Status::invalid_argument, "{}: {} {}", name, printable(path),
                is_new ? "already exists" : "does not exist");
  };
  return option;
}

// `check` throws if it does not know a word.
Option words_option(const char* name, const char* help, std::vector<std::string>& target,
                    const std::function<void(std::string_view)>& check) {
  const auto add = [&target, check](const std::string& text) {
    const std::string list = without_brackets(text);
    for (const std::string_view word : split(list, ',')) {
      check(word);
      target.emplace_back(word);
    }
  };
  return {name, "NAME,...", help, add, true};
}

void add_meter_options(std::vector<Option>& list, MeterOptions& options) {
  const auto set_data = [&options](const std::string& text) {
    if (!is_one_of(text, "random,bf16")) {
      throw Error(Status::invalid_argument, "--data takes random or bf16, not '{}'",
                  printable(text));
    }
    options.contents = parse_contents(text);
  };
  list.push_back(
      {"--data", "NAME", "What the ranks send: random, or bf16 like gradients [random]", set_data});
  list.push_back(
      file_option("--nccl", "NCCL's library [PyTorch's or the system's]", false, options.nccl));
  list.push_back(count_option("--cpus-per-rank", "On one machine, keep each rank to so many CPUs",
                              0, UINT32_MAX, options.cpus_per_rank));
  for (const WireOption* option :
       {&rate_option, &round_trip_option, &flow_rate_option, &congestion_option}) {
    list.push_back(
        {option->name, option->value, option->help,
         [option, &options](const std::string& text) { option->set(options.wire, text); }});
  }
}

void add_output_options(std::vector<Option>& list, Outputs& outputs) {
  list.push_back(
      file_option("--report", "Write a page to share to this new file", true, outputs.report));
  list.push_back(
      flag("--identify", "Keep names, addresses and paths in that page", outputs.identify));
  list.push_back(file_option("--svg", "Draw the results in this new file", true, outputs.svg));
}

void check_method(std::string_view name) {
  for (const TunableCollective& collective : tunable_collectives()) {
    for (const Method method : collective.methods) {
      if (lower_case(method_text(method)) == lower_case(name)) return;
    }
  }
  throw Error(Status::invalid_argument,
              "--methods takes the likes of Tree/LL and Ring/Simple, not '{}'", printable(name));
}

void add_tuning_options(std::vector<Option>& list, CompareOptions& options) {
  Option tune = file_option(
      "--tune",
      "Also try NCCL's algorithms and protocols, and save the winners in this new profile", true,
      options.outputs.profile);
  tune.set = [set = tune.set](const std::string& path) {
    set(path);
    if (path.ends_with(".profile")) return;
    throw Error(Status::invalid_argument,
                "--tune takes a name that ends in .profile, since Weft reads no other");
  };
  list.push_back(tune);
  list.push_back(
      words_option("--methods", "Try only these, such as Tree/LL", options.methods, check_method));
}

Command compare_command(CompareOptions& options) {
  Command command{
      .name = "compare",
      .summary = "Measure contenders in turns, on real hosts or on this machine",
      .examples =
          "weft-nccl-bench compare --root node1 --report weft.html   # on node1 and one other "
          "host\n"
          "srun --ntasks-per-node 1 --cpu-bind none weft-nccl-bench compare --report weft.html\n"
          "weft-nccl-bench compare --rate 10Gbit/s --round-trip 1ms  # on this machine",
      .options = {list_option(
                      "contenders", "CONTENDER",
                      "Each is '[LABEL:]WHAT [VARIABLE=value]...', where WHAT is weft, site, "
                      "ib, socket, socket-best, limit or a plugin's file",
                      options.contenders),
                  words_option("--ops", "Operations [all but dispatch]", options.ops, parse_op),
                  sizes_option("--sizes", "Bytes in a rank's larger buffer", 4, largest_size,
                               options.sizes),
                  words_option("--baselines", "Give ratios to these contenders", options.baselines,
                               [](auto) {}),
                  count_option("--rounds", "Turns for each contender at each point", 1, 1000,
                               options.rounds),
                  time_option("--time", "How long a turn is", options.duration),
                  time_option("--point-time",
                              "Begin no more rounds once a point has taken so long for each set-up",
                              options.point_time),
                  time_option("--timeout", "How long a turn may overrun", options.timeout),
                  time_option("--start-timeout", "How long each step of starting may take",
                              options.start_timeout),
                  path_option("--logs", "DIRECTORY", "Keep NCCL's logs here", options.logs),
                  file_option("--json", "Write the results to this new file", true,
                              options.outputs.json)},
      .run = [&options] { return compare(options) ? 0 : exit_failure; }};
  add_output_options(command.options, options.outputs);
  add_tuning_options(command.options, options);
  add_meter_options(command.options, options.meter);
  options.meeting.add_to(command.options);
  Option& ranks = *std::ranges::find(command.options, "--ranks", &Option::name);
  ranks.name = "-n,--ranks";
  ranks.help = "With --root, how many processes meet; on one machine, how many ranks run [2]";
  return command;
}

int show(const std::vector<std::string>& files, const Outputs& outputs) {
  if (files.size() != 1 || !exists(files[0])) {
    complain("show takes one file that compare --json has written");
    return exit_usage;
  }
  const Results results = read_json(files[0]);
  print_text(whole_table(results));
  for (const std::string& failure : results.failures) print("FAILED {}", failure);
  for (const std::string& line : conclusions(results)) print("{}", line);
  outputs.claim();
  outputs.write(results);
  return 0;
}

Command show_command(std::vector<std::string>& files, Outputs& outputs) {
  Command command{.name = "show",
                  .summary = "Print or draw saved results; needs no GPU",
                  .examples = "weft-nccl-bench show results.json --report weft.html",
                  .options = {list_option("json", "FILE", "What compare --json wrote", files)},
                  .run = [&] { return show(files, outputs); }};
  add_output_options(command.options, outputs);
  return command;
}

// Only `compare` runs this one.
Command serve_command(MeterOptions& options) {
  const auto set_seat = [&options](const std::string& text) {
    const auto numbers = split(text, ',');
    options.seat = {parse_count(numbers.front()).value(), parse_count(numbers.back()).value()};
  };
  Command command{.name = "serve",
                  .options = {count_option("--ranks", "", 2, SIZE_MAX, options.ranks),
                              count_option("--largest", "", 0, largest_size, options.largest_bytes),
                              count_option("--streams", "", 0, SIZE_MAX, options.streams),
                              path_option("--plugin", "FILE", "", options.plugin),
                              text_option("--network", "NAME", "", options.network),
                              path_option("--log-prefix", "PATH", "", options.log_prefix),
                              {"--seat", "RANK,GPU", "", set_seat}},
                  .run = [&options]() -> int { serve(options); }};
  add_meter_options(command.options, options);
  return command;
}

int run_or_complain(const Command& command) {
  try {
    return command.run();
  } catch (const std::exception& error) {
    complain(error.what());
    return exit_failure;
  }
}

int run_program(int argc, char** argv) {
  program_name = "weft-nccl-bench";
  CompareOptions options{.command = program_name};
  for (const std::string_view word : std::span(argv + 1, argc - 1)) {
    options.command += word.find(' ') == word.npos ? format(" {}", word) : format(" '{}'", word);
  }
  std::vector<std::string> files;
  const Program program{program_name,
                        "Measures real NCCL over Weft and over what you use today, side by side.",
                        {compare_command(options), show_command(files, options.outputs),
                         serve_command(options.meter)}};
  return run_command_line(program, argc, argv, run_or_complain);
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  try {
    return weft::bench::run_program(argc, argv);
  } catch (const std::exception& error) {
    weft::complain(error.what());
    return weft::exit_usage;
  }
}
