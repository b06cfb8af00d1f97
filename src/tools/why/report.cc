#include "tools/why/report.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/why/findings.h"

namespace weft {
namespace {

using namespace diagnosis;
using Kind = Finding::Kind;

constexpr size_t most_findings = 4;
constexpr size_t most_hosts = 16;

const char* name_of(Kind kind) {
  constexpr const char* names[] = {"lost",      "frozen",   "unreachable", "rail-down", "rail-slow",
                                   "late",      "deadlock", "skipped",     "mismatch",  "gpu-slow",
                                   "gpu-stuck", "healthy",  "unknown"};
  return names[static_cast<size_t>(kind)];
}

// Who was heard from, and who is known only through a peer.
struct Coverage {
  size_t processes = 0;
  size_t hosts = 0;
  std::vector<std::string> silent_hosts;
  bool asked = false;
};

Coverage coverage_of(const Evidence& evidence, const JobGraph& job) {
  std::set<Identity::Key> processes;
  std::set<std::string> heard;
  std::set<std::string> silent;
  for (const auto& [source, dump] : evidence.items) {
    heard.insert(dump.now.who.host);
    if (dump.answered) processes.insert(dump.now.who.key());
  }
  for (const Node& node : job.nodes) {
    if (!heard.contains(node.who.host)) silent.insert(node.who.host);
  }
  return {processes.size(), heard.size(), {silent.begin(), silent.end()}, job.asked};
}

template <class Item>
std::string list_text(const std::vector<Item>& items) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), most_hosts); ++i) {
    text += format("{}{}", i == 0 ? "" : ", ", items[i]);
  }
  return items.size() > most_hosts ? format("{} and {} more", text, items.size() - most_hosts)
                                   : text;
}

std::string plain_text(const Evidence& evidence, const Findings& findings, const Coverage& coverage,
                       const std::vector<size_t>& absent) {
  std::string text;
  for (size_t i = 0; i < std::min(findings.size(), most_findings); ++i) {
    const Finding& finding = findings[i];
    text += format("{}{}\n", finding.kind == Kind::unknown ? "cannot tell: " : "", finding.summary);
    for (const std::string& line : finding.evidence) text += format("  {}\n", line);
  }
  if (findings.size() > most_findings) {
    text += format("and {} more findings, which --json lists\n", findings.size() - most_findings);
  }
  if (!coverage.silent_hosts.empty()) {
    text += format("No {} from {}\n", coverage.asked ? "report" : "dump",
                   list_text(coverage.silent_hosts));
  }
  if (!absent.empty())
    text += format("These ranks of weft why did not come: {}\n", list_text(absent));
  if (coverage.processes == 0) return text;
  return text + format("From {} process{} on {} host{}{}\n", coverage.processes,
                       coverage.processes == 1 ? "" : "es", coverage.hosts,
                       coverage.hosts == 1 ? "" : "s",
                       evidence.job.empty() ? "" : ", of job " + evidence.job);
}

Json call_json(const Call& call) {
  return Json::object({{"function", function_names[static_cast<size_t>(call.function)]},
                       {"count", call.count},
                       {"type", type_names[static_cast<size_t>(call.type)]},
                       {"root", call.is_barrier() ? Json() : Json(call.root)}});
}

Json operation_json(const Finding::Scene& scene) {
  return Json::object({{"communicator", scene.communicator_id},
                       {"communicator_name", Json::text_or_null(scene.communicator_name)},
                       {"number", scene.number},
                       {"call", call_json(scene.call)},
                       {"other_call", scene.expected ? call_json(*scene.expected) : Json()}});
}

Json finding_json(const JobGraph& job, const Finding& finding) {
  Json processes = Json::array();
  for (size_t i = 0; i < finding.nodes.size(); ++i) {
    const Identity& who = job.nodes[finding.nodes[i]].who;
    Json process = Json::object(
        {{"rank", who.rank >= 0 ? Json(who.rank) : Json()}, {"host", who.host}, {"pid", who.pid}});
    if (finding.scene) {
      process.set("gpu", Json::text_or_null(finding.scene->culprits[i].gpu));
      process.set("communicator_rank", finding.scene->culprits[i].rank);
    }
    processes.push_back(process);
  }
  return Json::object({{"kind", name_of(finding.kind)},
                       {"summary", finding.summary},
                       {"host", Json::text_or_null(finding.host)},
                       {"rail", Json::text_or_null(finding.rail)},
                       {"processes", processes},
                       {"operation", finding.scene ? operation_json(*finding.scene) : Json()},
                       {"evidence", Json::array(finding.evidence, std::identity())}});
}

std::string json_text(const Evidence& evidence, const JobGraph& job, const Findings& findings,
                      const Coverage& coverage, const std::vector<size_t>& absent) {
  const auto left_out_json = [](const LeftOut& it) {
    return Json::object({{"source", it.source}, {"why", it.why}});
  };
  const Json all = Json::array(findings, [&](const Finding& it) { return finding_json(job, it); });
  return Json::object({{"verdict", name_of(findings.front().kind)},
                       {"findings", all},
                       {"job_id", Json::text_or_null(evidence.job)},
                       {"processes", coverage.processes},
                       {"hosts", coverage.hosts},
                       {"missing_hosts", Json::array(coverage.silent_hosts, std::identity())},
                       {"absent_ranks", Json::array(absent, std::identity())},
                       {"left_out", Json::array(evidence.left_out, left_out_json)}})
             .text() +
         '\n';
}

Finding nothing_to_go_by(const Evidence& evidence) {
  std::vector<std::string> unanswered;
  unanswered.reserve(evidence.items.size());
  for (const auto& [source, dump] : evidence.items) unanswered.push_back(dump.now.who.text());
  if (unanswered.empty()) {
    return {Kind::unknown, evidence.job.empty() ? "there is no report from any process"
                                                : "there is no report from job " + evidence.job};
  }
  return {Kind::unknown, "no process answers", {"These may be frozen: " + list_text(unanswered)}};
}

}  // namespace

Answer answer_from(const Evidence& evidence, const std::vector<size_t>& absent, bool json) {
  std::vector<const Dump*> dumps;
  dumps.reserve(evidence.items.size());
  for (const Evidence::Item& item : evidence.items) dumps.push_back(&item.dump);
  const JobGraph job = graph_of(dumps);
  const Findings findings =
      job.nodes.empty() ? Findings{nothing_to_go_by(evidence)} : diagnose(job);
  const Coverage coverage = coverage_of(evidence, job);
  const Kind verdict = findings.front().kind;
  return {verdict == Kind::healthy   ? 0
          : verdict == Kind::unknown ? exit_cannot_tell
                                     : exit_failure,
          json ? json_text(evidence, job, findings, coverage, absent)
               : plain_text(evidence, findings, coverage, absent)};
}

}  // namespace weft
