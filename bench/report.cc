// The report: one page without scripts, which loads nothing.
#include "base/settings_values.h"
#include "results.h"
#include "system.h"

namespace weft::bench {
namespace {

constexpr const char* page_start = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Weft comparison</title>
<style>
body { max-width: 960px; margin: 2em auto; padding: 0 1em; font: 15px/1.5 sans-serif; color: #222; background: white }
h2 { margin-top: 1.6em; font-size: 1.2em }
p { margin: 0.3em 0; overflow-wrap: anywhere }
svg { max-width: 100%; height: auto }
table { border-collapse: collapse }
th, td { padding: 0.2em 1.5em 0.2em 0; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top }
pre { overflow-x: auto; font-size: 13px }
.box { padding: 0.6em 1em; border-left: 4px solid #0072b2; background: #f2f7fb }
.failed { border-color: #d55e00; background: #fdf4ee }
</style>
)";

std::string paragraphs(const std::vector<std::string>& lines, const char* style = "") {
  std::string html;
  for (const std::string& line : lines) html += format("<p>{}</p>\n", escaped(line));
  return html.empty() ? "" : format("<div class='{}'>\n{}</div>\n", style, html);
}

std::string section(const char* title, const std::string& html) {
  return html.empty() ? "" : format("<h2>{}</h2>\n{}", title, html);
}

std::string table_row(const std::string& name, const std::vector<std::string>& cells) {
  std::string html = format("<tr><th>{}</th>", escaped(name));
  for (const std::string& cell : cells) html += format("<td>{}</td>", escaped(cell));
  return html + "</tr>\n";
}

std::string platform_table(const Results& results) {
  std::string html = table_row("Host", {results.host});
  for (const auto& [name, value] : results.platform) html += table_row(name, {value});
  if (!results.command.empty()) html += table_row("Command", {results.command});
  if (!results.names.empty())
    html += table_row("Hosts and users", {joined(distinct(results.names), ", ")});
  return format("<table>\n{}</table>\n", html);
}

std::string paths_table(const Results& results) {
  std::string html;
  for (const Entrant& entrant : results.contenders) {
    html += table_row(entrant.label, {entrant.transport, entrant.paths});
  }
  return format("<table>\n{}</table>\n", html);
}

std::string figures(const Results& results) {
  const std::string table = whole_table(results);
  std::string html;
  for (size_t start = 0, end = 0; (end = table.find('\n', start)) != table.npos; start = end + 1) {
    html += escaped(table.substr(start, end - start)) + '\n';
  }
  return format("<pre>{}</pre>\n", html);
}

}  // namespace

std::string to_html(const Results& results) {
  return format("{}<h1>Weft comparison: {}</h1>\n", page_start, escaped(results.shape())) +
         paragraphs(conclusions(results), "box") +
         section("Failures", paragraphs(results.failures, "box failed")) +
         section("Platform and versions", platform_table(results)) +
         section("Which paths ran", paths_table(results)) +
         section("What weft check found", paragraphs(results.check.findings)) +
         section("Plots", to_svg(results)) + section("Figures", figures(results)) + "</html>\n";
}

}  // namespace weft::bench
