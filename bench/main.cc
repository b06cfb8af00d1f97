#include <CLI/CLI.hpp>
#include <iostream>

#include "base/text.h"
#include "compare.h"
#include "system.h"

namespace weft::bench {
namespace {

constexpr int wrong_usage = 2;

void add_meter_options(CLI::App& command, MeterOptions& options) {
  command.add_option("-n,--ranks", options.ranks, "Ranks, dealt out over the visible GPUs")
      ->check(CLI::Range(2, 64));
  command.add_option("--cpus-per-rank", options.cpus_per_rank, "Keep each rank to so many CPUs");
  command
      .add_option("--nccl", options.nccl, "NCCL's library, if not the one that the loader finds")
      ->check(CLI::ExistingFile);
  for (const WireOption* option :
       {&rate_option, &round_trip_option, &flow_rate_option, &congestion_option}) {
    const auto set = [option, &options](const std::string& text) {
      try {
        option->set(options.wire, text);
      } catch (const Error& error) {
        throw CLI::ValidationError(error.what());
      }
    };
    command.add_option_function<std::string>(option->name, set, option->help)
        ->type_name(option->value);
  }
}

CLI::App* add_compare(CLI::App& app, CompareOptions& options) {
  const CLI::Range seconds(0.001, 86400.0);
  CLI::App* command = app.add_subcommand("compare", "Measure contenders in turns");
  command->add_option("contenders", options.contenders,
                      "Each is '[LABEL:]WHAT [VARIABLE=value]...', where WHAT is weft, socket, "
                      "socket-best, limit or a plugin's file");
  add_meter_options(*command, options.meter);
  const auto add_list = [&](const char* name, auto& values, const char* help) {
    return command->add_option(name, values, help)->delimiter(',')->allow_extra_args(false);
  };
  add_list("--ops", options.ops, "Operations")
      ->check(CLI::IsMember(std::vector<std::string>(op_names.begin(), op_names.end())));
  add_list("--sizes", options.sizes, "Bytes, with K, M or G for powers of 1024")
      ->transform(CLI::AsSizeValue(false))
      ->check(CLI::Range(size_t{4}, size_t{16} << 30));
  add_list("--baselines", options.baselines, "Give ratios to these, not to Socket");
  command->add_option("--rounds", options.rounds, "Turns for each contender at each point")
      ->check(CLI::Range(1, 1000));
  command->add_option("--time", options.duration, "Seconds in a turn")->check(seconds);
  command
      ->add_option("--point-time", options.point_time,
                   "Begin no more rounds once a point has taken so many seconds a process")
      ->check(seconds)
      ->default_str("");
  command->add_option("--timeout", options.timeout, "Seconds by which a turn may overrun")
      ->check(seconds);
  command->add_option("--start-timeout", options.start_timeout, "Seconds for all to start")
      ->check(seconds);
  command->add_option("--json", options.json, "Write the results to this new file")
      ->check(CLI::NonexistentPath);
  command->add_option("--svg", options.svg, "Draw them in this new file")
      ->check(CLI::NonexistentPath);
  command->add_option("--logs", options.logs, "Keep NCCL's logs in this directory");
  return command;
}

// Only `compare` runs this one.
CLI::App* add_serve(CLI::App& app, MeterOptions& options) {
  CLI::App* command = app.add_subcommand("serve")->group("");
  add_meter_options(*command, options);
  command->add_option("--largest", options.largest_bytes);
  command->add_option("--streams", options.streams);
  command->add_option("--plugin", options.plugin);
  command->add_option("--log-prefix", options.log_prefix);
  return command;
}

void show(const Results& results, const std::string& svg) {
  std::cout << table_heading(results);
  for (size_t i = 0; i < results.rows.size(); ++i) {
    const Point point = results.rows[i].point;
    if (i == 0 || point != results.rows[i - 1].point) std::cout << table_lines(results, point);
  }
  for (const std::string& failure : results.failures) std::cout << "FAILED " << failure << '\n';
  if (!svg.empty()) replace_file(svg, to_svg(results));
}

int run(int argc, char** argv) {
  CLI::App app("Measures real NCCL over Weft, over Socket and over other plugins, side by side.");
  app.require_subcommand(1)->option_defaults()->always_capture_default();
  CompareOptions options;
  const CLI::App* comparing = add_compare(app, options);
  const CLI::App* serving = add_serve(app, options.meter);
  CLI::App* showing = app.add_subcommand("show", "Print or draw saved results; needs no GPU");
  showing->add_option("json", options.json)->required()->check(CLI::ExistingFile);
  showing->add_option("--svg", options.svg, "Draw them in this new file")
      ->check(CLI::NonexistentPath);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : wrong_usage;
  }

  if (serving->parsed()) serve(options.meter);
  if (comparing->parsed()) {
    options.command = "weft-nccl-bench";
    for (const std::string_view word : std::span(argv + 1, argc - 1)) {
      options.command += word.find(' ') == word.npos ? format(" {}", word) : format(" '{}'", word);
    }
    return compare(options) ? EXIT_SUCCESS : EXIT_FAILURE;
  }
  show(read_json(options.json), options.svg);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  try {
    return weft::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "weft-nccl-bench: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
