#include "simulation/schedule.h"

namespace weft::sim {
namespace {

// Where a host's messages lie.
int gpu_of(World& world, size_t host) {
  return world.hosts[host].nics.front().gpu.direct && !world.dice.one_in(3) ? 0 : -1;
}

}  // namespace

Schedule::Process::Process(World& world, size_t number)
    : stack({.nics = world.hosts[number].nics,
             .tuning = world.hosts[number].tuning,
             .settings = world.hosts[number].settings,
             .hello = world.hosts[number].hello,
             .nccl_values = world.hosts[number].nccl_values,
             .clock = world.hosts[number].clock,
             .traffic_class = -1,
             .resources = *world.hosts[number].resources,
             .first_tag = UINT64_MAX - world.dice.below(20)}),
      region(stack.regions.add(std::make_unique<Region>(
          stack.rails.registrar(),
          RegionRequest{
              .memory = {arena.bytes().data(), arena.bytes().size(), gpu_of(world, number)},
              .writable = true}))) {
  world.hosts[number].rails = &stack.rails;
  world.hosts[number].peers = &stack.peers;
}

Schedule::Schedule(uint64_t seed) : shape_dice_(~seed), world_(seed, Shape::random(shape_dice_)) {
  Dice& dice = world_.dice;
  const size_t hosts = world_.hosts.size();
  while (processes_.size() < hosts) processes_.emplace_back(world_, processes_.size());
  for (size_t count = 1 + dice.below(3); flows_.size() < count;) {
    const size_t from = dice.below(hosts);
    const size_t to = (from + 1 + dice.below(hosts - 1)) % hosts;
    flows_.emplace_back(world_, 1 + flows_.size(), application(from), application(to),
                        2 + dice.below(14));
  }
  for (size_t rank = 0, ranks = dice.one_in(4) ? hosts : 0; rank < ranks; ++rank) {
    Stack& stack = processes_[rank].stack;
    stack.groups.push_back(members_.emplace_back(world_, rank, stack.group_listeners).group());
  }
  for (Member& member : members_) member.join();
  world_.fabric.on_touch = [this](std::span<const std::byte> touched) {
    for (const Process& process : processes_) process.arena.on_touch(touched);
    for (const Member& member : members_) member.on_touch(touched);
  };
}

// A run that has broken a promise ends with anything under way.
Schedule::~Schedule() {
  for (size_t number = 0; number < processes_.size(); ++number) {
    Host& host = world_.hosts[number];
    if (host.opening != nullptr) host.rails->end_opening(*host.opening, host.clock.now());
    host.peers->shut_down();
  }
}

Application Schedule::application(size_t host) {
  Process& process = processes_[host];
  return {host, process.stack.listeners, process.arena, process.region};
}

void Schedule::step() {
  Dice& dice = world_.dice;
  const size_t choice = dice.below(100);
  if (choice < 30) {
    for (size_t count = 1 + dice.below(6); count > 0; --count) world_.fabric.step();
  } else if (choice < 40) {
    world_.move_note();
  } else if (choice < 52) {
    world_.tick(world_.hosts[dice.below(world_.hosts.size())]);
  } else if (choice < 56) {
    World::pass(dice.one_of<Time>({100us, 2ms, 11ms, 90ms}));
  } else if (choice < 72 && !members_.empty()) {
    members_[dice.below(members_.size())].step();
  } else {
    Flow& flow = flows_[dice.below(flows_.size())];
    dice.one_in(2) ? flow.step_sender() : flow.step_receiver();
  }
}

void Schedule::inject_fault() {
  Dice& dice = world_.dice;
  const size_t number = dice.below(world_.hosts.size());
  Host& host = world_.hosts[number];
  const size_t choice = dice.below(20);
  if (choice < 8) {
    Port& port = host.ports[dice.below(host.ports.size())];
    port.cut = !port.cut;
  } else if (choice < 12) {
    flows_[dice.below(flows_.size())].abort(dice.one_in(2));
  } else if (choice < 14) {
    world_.redial(number, (number + 1) % world_.hosts.size());
  } else if (choice < 16) {
    // Seconds go by, in which the timers give up on what is cut.
    world_.run_until([] { return false; }, dice.one_of<Time>({600ms, 1500ms, 3500ms}));
  } else if (choice < 19) {
    Rail& rail = (*host.rails)[dice.below(host.nics.size())];
    SharedEndpoint* shared = host.dead ? nullptr : rail.shared_endpoint();
    if (shared != nullptr) rail.retire(*shared, host.clock.now());
  } else {
    kill(number);
  }
}

// A program may keep a connection to a peer that has gone, and never use or close it.
void Schedule::kill(size_t number) {
  world_.kill(number);
  for (size_t other = 0; other < world_.hosts.size(); ++other) {
    Peer* const peer = world_.hosts[other].dead ? nullptr : world_.find_peer(other, number);
    if (peer != nullptr && shape_dice_.one_in(2)) Connections::of(*peer).connect(0);
  }
}

bool Schedule::take_turns() {
  bool moved = false;
  for (int turn = 0; turn < 4; ++turn) {
    for (Flow& flow : flows_) moved |= flow.step_sender() | flow.step_receiver();
    for (Member& member : members_) moved |= member.step();
  }
  return moved;
}

void Schedule::run(Tally& tally) {
  Dice& dice = world_.dice;
  Fabric::Faults& faults = world_.fabric.faults;
  faults = {.refusal_odds = dice.one_of<size_t>({0, 0, 4, 30}),
            .repeat_odds = dice.one_of<size_t>({0, 3, 30}),
            .error_odds = dice.one_of<size_t>({0, 0, 60, 400}),
            .cuts_are_silent = dice.one_in(2)};
  const auto over = [&] {
    return std::ranges::all_of(flows_, &Flow::over) && std::ranges::all_of(members_, &Member::over);
  };
  // Most runs begin with their links up, or the faults would seldom meet any traffic.
  if (!dice.one_in(4)) world_.run_until([] { return false; }, 12ms);
  // Over TCP a process may end at any moment, and the kernel delivers what it was given.
  const bool only_exit = world_.hosts[0].tuning.queues_frames && dice.one_in(4);
  if (only_exit) faults.error_odds = 0;
  const size_t fault_odds = only_exit ? 0 : dice.one_of<size_t>({0, 40, 150, 400});
  for (size_t steps = dice.below(1000); steps > 0 && !over(); --steps) {
    step();
    if (!dice.one_in(fault_odds)) continue;
    inject_fault();
    ++tally.faults;
  }

  if (only_exit) {
    const Time time = static_cast<long>(dice.below(12)) * (world_.fabric.delay + 4ms);
    world_.run_until(over, time, [&] { return take_turns(); });
    kill(dice.below(world_.hosts.size()));
  }

  // From here on the network works, except that in some runs a NIC stays dead where there is
  // another.
  faults.error_odds = 0;
  const Port* stays_cut = nullptr;
  if (Host& host = world_.hosts[0]; host.ports.size() > 1 && dice.one_in(2)) {
    stays_cut = &host.ports[dice.below(host.ports.size())];
  }
  for (Host& host : world_.hosts) {
    for (Port& port : host.ports) port.cut &= &port == stays_cut;
  }
  require(world_.run_until(over, 100s, [&] { return take_turns(); }), "something waits for ever");
  for (int steps = 0; steps < 1000 && world_.fabric.step();) ++steps;  // what is late may land
  judge();
  for (const Flow& flow : flows_) only_exit ? flow.judge_exit() : void();
  if (world_.hosts[0].tuning.queues_frames && members_.empty() && dice.one_in(4)) judge_memory();

  for (const Flow& flow : flows_) ++(flow.complete() ? tally.complete_flows : tally.failed_flows);
  tally.groups += !members_.empty();
  tally.digest = (tally.digest ^ dice.roll() ^ world_.fabric.requests()) * 31;
}

// An idle peer holds no copy, and no credit but the untouched area that lets it start at once. One
// that has gone holds neither.
void Schedule::judge_memory() {
  const bool alone = std::ranges::count(world_.hosts, false, &Host::dead) == 1;
  const auto is_idle = [&](const Host& host) {
    const Resources& memory = *host.resources;
    const size_t standing_credit = alone ? 0 : memory.credit.whole() / 2;
    return host.dead || (memory.copies.used() == 0 && memory.credit.used() <= standing_credit);
  };
  require(world_.run_until([&] { return std::ranges::all_of(world_.hosts, is_idle); }, 60s),
          "an idle peer holds memory");
}

void Schedule::judge() {
  bool any_killed = false;
  for (size_t a = 0; a < processes_.size(); ++a) {
    any_killed |= world_.hosts[a].dead;
    if (world_.hosts[a].dead) continue;
    require(is_blank(processes_[a].arena.bytes()), "a buffer was written after its release");
    for (size_t b = 0; b < processes_.size(); ++b) {
      if (world_.hosts[b].dead || !world_.hosts[a].sidebands[b]) continue;
      const Peer* peer = world_.find_peer(a, b);
      require(peer != nullptr && !peer->failed(), "a live peer was called dead: {}",
              peer != nullptr ? peer->failure() : "");
    }
  }
  for (const Flow& flow : flows_) flow.judge();
  for (const Member& member : members_) member.judge(any_killed);
}

}  // namespace weft::sim
