#include "simulation/world.h"

namespace weft::sim {
namespace {

Time simulated_time = 1h;

constexpr std::string_view provider_names[] = {"tcp", "verbs;ofi_rxm", "efa-direct", "efa", "cxi"};

// A small limit, so that short messages take every path.
constexpr size_t largest_transfer = 1024;

}  // namespace

Shape Shape::random(Dice& dice) {
  using enum Provider;
  Shape shape;
  shape.provider = dice.one_of({tcp, tcp, rxm, efa_direct, efa_direct, efa, cxi});
  const bool tagged = shape.provider != efa_direct && shape.provider != tcp && dice.one_in(2);
  shape.carrier = tagged ? CarrierChoice::tagged : CarrierChoice::write;
  shape.hosts = dice.one_of({2, 2, 3});
  shape.rails = dice.one_of({1, 2, 2, 3});
  shape.standbys = dice.one_of({0, 0, 1});
  shape.eager_max = dice.one_of({0, 64, 200});
  shape.gpu_direct = shape.provider != tcp && dice.one_in(3);
  shape.crossed = shape.hosts == 2 && dice.one_in(12);
  shape.bulk_links = dice.one_of({0, 2, 64});
  shape.local = shape.provider == tcp && dice.one_in(4);
  shape.delay = shape.local ? Time{} : dice.one_of<Time>({0ms, 0ms, 0ms, 500us, 5ms, 30ms});
  shape.memory = dice.one_of({0, 12 << 10, 40 << 10, 1 << 20, 1 << 20});
  shape.encrypts = shape.provider == tcp && dice.one_in(2);
  shape.compresses = shape.provider == tcp && dice.one_in(2);
  // The codec leaves the pieces of smaller frames as they are.
  if (shape.compresses && dice.one_in(2)) shape.frame_size = 1100;
  return shape;
}

World::World(uint64_t seed, const Shape& shape)
    : dice(seed), quirks_(quirks_of(provider_names[static_cast<size_t>(shape.provider)])) {
  quirks_.drain_before_close = false;  // it needs real time
  fabric.delay = shape.delay;
  while (hosts.size() < shape.hosts) add_host(shape);
}

Time World::now() { return simulated_time; }
void World::pass(Time time) { simulated_time += time; }

void World::add_host(const Shape& shape) {
  const int number = static_cast<int>(hosts.size());
  Host& host = hosts.emplace_back(Host{.clock = AwakeClock(now)});
  const int count = static_cast<int>(shape.rails + shape.standbys);
  const bool wide = shape.provider == Provider::tcp || shape.provider == Provider::cxi;
  for (int i = 0; i < count; ++i) {
    Host::NicInfo& parts = host.infos.emplace_back();
    parts.info = {.mode = shape.provider == Provider::efa_direct ? FI_CONTEXT2 : 0,
                  .tx_attr = &parts.tx,
                  .rx_attr = &parts.rx,
                  .ep_attr = &parts.endpoint,
                  .domain_attr = &parts.domain,
                  .fabric_attr = &parts.fabric};
    parts.tx.size = 12;
    parts.rx.size = shape.carrier == CarrierChoice::tagged ? dice.one_of({24, 160}) : 24;
    parts.domain.cq_data_size = wide ? 8 : 4;
    parts.domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY |
                           (shape.provider == Provider::cxi ? FI_MR_ENDPOINT : 0);
    host.nics.push_back(
        {.name = format("nic{}", i),
         .quirks = &quirks_,
         .info = {std::shared_ptr<void>(), &parts.info},
         .can = {.write = true,
                 .tagged = shape.provider != Provider::efa_direct && !quirks_.connected,
                 .largest_send = shape.frame_size,
                 .largest_transfer = largest_transfer}});
    host.nics.back().gpu = {.direct = shape.gpu_direct, .copies = shape.gpu_direct};
    host.ports.push_back({number, !shape.crossed ? 0 : number == 0 ? i : count - 1 - i});
  }
  for (int i = 0; i < count; ++i) fabric.plug(host.nics[i], host.ports[i]);

  Settings& settings = host.settings;
  settings.carrier = shape.carrier;
  settings.lanes = 0;
  settings.eager_max = shape.eager_max;
  settings.inline_max = 256;
  settings.stripe_min = 64;
  settings.encrypt = shape.encrypts ? Choice::on : Choice::off;
  settings.compress = shape.compresses ? Choice::on : Choice::off;
  host.tuning = tune(host.nics, shape.standbys, 1, settings);
  if (quirks_.unguarded_queue)
    host.tuning.most_arrivals = wire::max_chunks + dice.one_of({0, 8, 500});
  // As if the provider's eager limit were this short.
  if (host.tuning.offer.send_proof_limit < UINT32_MAX) host.tuning.offer.send_proof_limit = 300;
  host.tuning.doubts_late_receives =
      quirks_.long_sends_prove_nothing && count > 1 && dice.one_in(2);
  host.hello = {.from_device = dice.roll() | 1, .offer = host.tuning.offer, .pid = 1U + number};
  wire::store_text(host.hello.host, format("host{}", shape.local ? 0 : number));
  for (auto& rail : host.hello.offer.rails) rail.first.prefix_bits = shape.local;
  host.resources = std::make_unique<Resources>(shape.bulk_links, shape.memory);
  host.sidebands.resize(shape.hosts);
}

void World::greet(size_t from, size_t to) {
  SimSideband& sideband = *hosts[from].sidebands[to];
  wire::Hello hello = hosts[from].hello;
  hello.token = sideband.token();
  sideband.send(hello, std::as_bytes(std::span(hosts[from].nccl_values)));
  if (hello.offer.seals != 0) sideband.send(wire::DataKey{sideband.data_key()});
}

Peer& World::peer(size_t from, size_t to) {
  for (const auto& [a, b] : {std::pair(from, to), std::pair(to, from)}) {
    if (hosts[a].sidebands[b]) continue;
    hosts[a].sidebands[b] = std::make_shared<SimSideband>(dice.roll() | 1);
    greet(a, b);
    hosts[a].peers->peer_on(hosts[a].sidebands[b], {"unknown"});
  }
  return *find_peer(from, to);
}

Peer* World::find_peer(size_t from, size_t to) {
  const auto& sideband = hosts[from].sidebands[to];
  const auto& all = hosts[from].peers->all();
  const auto found = sideband ? all.find(sideband->token()) : all.end();
  return found != all.end() ? found->second.get() : nullptr;
}

void World::forge_note(size_t from, size_t to, wire::Bytes note) {
  SimSideband& reader = *hosts[to].sidebands[from];
  reader.news_.heard = true;
  reader.news_.notes.insert(reader.news_.notes.end(), note.begin(), note.end());
  hosts[to].peers->request_tick(reader.token());
}

bool World::move_note(size_t from, size_t to) {
  if (!hosts[from].sidebands[to]) return false;
  SimSideband& writer = *hosts[from].sidebands[to];
  SimSideband& reader = *hosts[to].sidebands[from];
  if (writer.outgoing_.empty()) {
    if (!writer.closed_ || std::exchange(writer.end_told_, true)) return false;
    reader.news_.end = "its socket was closed";
    return true;
  }
  const std::vector<std::byte> note = std::move(writer.outgoing_.front());
  writer.outgoing_.pop_front();
  wire::Bytes bytes = note;
  const wire::Type type = wire::take_record(bytes).value_or(wire::Record{}).type;
  if (type == wire::Type::ping) reader.send(wire::Pong{});
  forge_note(from, to, type == wire::Type::ping || type == wire::Type::pong ? wire::Bytes{} : note);
  return true;
}

bool World::move_note() {
  const size_t ways = hosts.size() * hosts.size();
  const size_t first = dice.below(ways);
  for (size_t i = 0; i < ways; ++i) {
    const size_t way = (first + i) % ways;
    if (move_note(way / hosts.size(), way % hosts.size())) return true;
  }
  return false;
}

void World::redial(size_t a, size_t b) {
  if (!hosts[a].sidebands[b] || hosts[a].sidebands[b]->closed_ || hosts[b].sidebands[a]->closed_) {
    return;
  }
  for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
    hosts[from].sidebands[to]->outgoing_.clear();
    greet(from, to);
  }
}

// A rail stays out of use from one tick to the next, as it does while the opener's thread works.
void World::tick(Host& host) {
  if (host.dead) return;
  if (Rail* rail = std::exchange(host.opening, nullptr)) {
    host.rails->open(*rail);
    host.rails->end_opening(*rail, host.clock.now());
  }
  if (quirks_.connected) host.resources->listeners.serve();
  host.peers->tick();
  host.opening = host.rails->begin_opening(host.clock.now());
}

void World::kill(size_t number) {
  Host& host = hosts[number];
  host.dead = true;
  for (Port& port : host.ports) port.dead = true;
  fabric.close_connections(static_cast<int>(number));
  for (const auto& sideband : host.sidebands) {
    if (sideband) sideband->hang_up();
  }
}

bool World::run_until(const std::function<bool()>& over, Time limit,
                      const std::function<bool()>& turn) {
  const Time deadline = now() + limit;
  for (Time pause = 1ms; !over();) {
    if (now() > deadline) return false;
    bool moved = turn();
    for (int i = 0; i < 64 && fabric.step(); ++i) moved = true;
    while (move_note()) moved = true;
    for (Host& host : hosts) tick(host);
    // Time passes even while things move, or a loop of retries could go on for ever.
    pause = moved ? 1ms : std::min<Time>(2 * pause, 50ms);
    pass(pause);
  }
  return true;
}

}  // namespace weft::sim
