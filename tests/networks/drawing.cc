#include "networks/drawing.h"

#include <algorithm>

#include "simulation/dice.h"

namespace weft::test::networks {
namespace {

constexpr size_t most_nics = 4;

Address in_ipv4(size_t subnet) { return {format("198.18.{}.", subnet), 0, 24}; }
Address in_ipv6(size_t subnet) { return {format("fd00:{}::", subnet + 1), 0, 64}; }
Address self_assigned() { return {"169.254.7.", 0, 16}; }

// It lays out a sound network, and then makes the mistakes that sites make.
class Drafter {
 public:
  explicit Drafter(uint64_t seed) : dice_(seed) {}

  Drawing draw() {
    const size_t count = dice_.one_of({2, 2, 3, 4});
    for (size_t i = 0; i < count; ++i) hosts().push_back({std::string(1, "abcd"[i])});
    drawing_.strict_arp = dice_.one_in(2);
    const size_t nics = 1 + dice_.below(most_nics);
    const auto layout =
        dice_.one_of({&Drafter::lay_rails, &Drafter::lay_rails, &Drafter::lay_one_switch,
                      &Drafter::lay_cables, &Drafter::lay_at_random});
    (this->*layout)(nics);
    for (Host& host : hosts()) {
      if (host.nics.size() > 1 && dice_.one_in(8)) host.nics.pop_back();
      if (dice_.one_in(3)) shuffle(host.nics);
      for (size_t i = 0; i < host.nics.size(); ++i) host.nics[i].name = format("eth{}", i);
    }
    for (size_t mistakes = dice_.one_of({0, 1, 1, 2, 3}); mistakes > 0; --mistakes) spoil();
    if (dice_.one_in(4)) add_stubs();
    // Relaying costs CPU time, so only one host is far from the switches.
    Host& far = any_of(hosts());
    far.milliseconds = dice_.one_of({0, 1, 3, 10, 20, 50});
    return drawing_;
  }

 private:
  std::vector<Host>& hosts() { return drawing_.hosts; }

  template <class Value>
  Value& any_of(std::vector<Value>& values) {
    return values[dice_.below(values.size())];
  }

  void shuffle(std::vector<Nic>& nics) {
    for (size_t left = nics.size(); left > 1; --left) {
      std::swap(nics[left - 1], nics[dice_.below(left)]);
    }
  }

  unsigned any_rate() { return dice_.one_of({1, 3, 5, 5, 10, 10, 10, 20, 20, 40}); }

  // What the NICs of a new subnet have in common. Some subnets are another's over again.
  Nic new_subnet(std::string segment) {
    const size_t subnet = dice_.one_in(6) ? 0 : subnets_++;
    Nic pattern{.segment = std::move(segment)};
    pattern.addresses = dice_.one_of<std::vector<Address>>({{in_ipv4(subnet)},
                                                            {in_ipv4(subnet)},
                                                            {in_ipv4(subnet)},
                                                            {in_ipv4(subnet)},
                                                            {in_ipv6(subnet)},
                                                            {in_ipv6(subnet)},
                                                            {in_ipv4(subnet), in_ipv6(subnet)},
                                                            {self_assigned()}});
    pattern.megabits = dice_.one_in(3) ? any_rate() : usual_rate_;
    pattern.mtu = pattern.port_mtu = dice_.one_of({1500, 9000});
    return pattern;
  }

  void plug(Host& host, Nic nic) {
    ++numbers_;
    for (Address& address : nic.addresses) address.number = numbers_;
    host.nics.push_back(std::move(nic));
  }

  void add_rail(size_t number) {
    const Nic pattern = new_subnet(format("switch{}", number));
    for (Host& host : hosts()) plug(host, pattern);
  }

  void lay_rails(size_t nics) {
    for (size_t rail = 0; rail < nics; ++rail) add_rail(rail);
  }

  void lay_one_switch(size_t nics) {
    const bool one_subnet = !dice_.one_in(3);
    Nic pattern;
    for (size_t i = 0; i < nics; ++i) {
      if (i == 0 || !one_subnet) pattern = new_subnet("switch0");
      for (Host& host : hosts()) plug(host, pattern);
    }
  }

  // Each host is cabled to the next. An odd NIC goes to a switch.
  void lay_cables(size_t nics) {
    const size_t count = hosts().size();
    const size_t cables = count == 2 ? nics : nics / 2 * count;
    for (size_t cable = 0; cable < cables; ++cable) {
      const Nic pattern = new_subnet(format("cable{}", cable));
      plug(hosts()[cable % count], pattern);
      plug(hosts()[(cable + 1) % count], pattern);
    }
    if (hosts()[0].nics.size() < nics) add_rail(0);
  }

  void lay_at_random(size_t switches) {
    std::vector<Nic> patterns;
    while (patterns.size() < std::min<size_t>(switches, 3)) {
      patterns.push_back(new_subnet(format("switch{}", patterns.size())));
    }
    for (Host& host : hosts()) {
      for (size_t nics = 1 + dice_.below(most_nics); nics > 0; --nics) plug(host, any_of(patterns));
    }
  }

  void spoil() {
    Host& host = any_of(hosts());
    Nic& nic = any_of(host.nics);
    switch (dice_.below(8)) {
      case 0: nic.dead = true; break;
      case 1: nic.port_mtu = nic.mtu > 1500 ? 1500 : 1400; break;
      case 2: nic.mtu = nic.port_mtu = nic.mtu > 1500 ? 1500 : 9000; break;
      case 3: readdress(nic, self_assigned()); break;
      case 4: change_family(nic); break;
      case 5: copy_address(host, nic); break;
      default: nic.megabits = any_rate();
    }
  }

  void readdress(Nic& nic, Address address) {
    address.number = ++numbers_;
    nic.addresses = {address};
  }

  // A NIC with both families is left with IPv6.
  void change_family(Nic& nic) {
    if (nic.addresses.size() == 1) {
      readdress(nic, nic.addresses[0].ipv6() ? in_ipv4(subnets_) : in_ipv6(subnets_));
    } else {
      nic.addresses.erase(nic.addresses.begin());
    }
  }

  // A third host must never get two answers for one address: which it believes is a matter of luck.
  void copy_address(const Host& host, Nic& nic) {
    const Nic& other = any_of(any_of(hosts()).nics);
    const auto taken = [&](const Address& address) {
      return std::ranges::count_if(hosts(), [&](const Host& any) { return any.owns(address); }) >
                 1 ||
             host.owns(address);
    };
    const bool watched = hosts().size() > 2;
    if (std::ranges::any_of(other.addresses, taken)) return;
    if (watched && other.segment == nic.segment) return;
    nic.addresses = other.addresses;
    drawing_.strict_arp |= watched;
  }

  // As Docker, a cluster's network plugin, a bridge whose range covers the site's, and a BMC do.
  void add_stubs() {
    const size_t kind = dice_.below(4);
    const bool first = dice_.one_in(2);
    for (size_t i = 0; i < hosts().size(); ++i) {
      const Address addresses[] = {{"172.18.0.", 1, 16},
                                   {format("10.244.{}.", i), 1, 24},
                                   {"198.18.255.", 1, 16},
                                   {"169.254.3.", 1, 24}};
      std::vector<Nic>& nics = hosts()[i].nics;
      if (nics.size() == most_nics) continue;
      nics.insert(first ? nics.begin() : nics.end(), {"br0", "", {addresses[kind]}});
    }
  }

  sim::Dice dice_;
  const unsigned usual_rate_ = any_rate();
  Drawing drawing_;
  size_t subnets_ = 0;
  unsigned numbers_ = 0;
};

std::string describe(const Nic& nic) {
  std::string text = format("{} {}", nic.name, nic.stub() ? "stub" : nic.segment);
  for (const Address& address : nic.addresses) {
    text += format(" {}/{}", address.text(), address.prefix_bits);
  }
  if (!nic.stub()) text += format(" {}M", nic.megabits);
  if (nic.mtu != 1500) text += format(" mtu {}", nic.mtu);
  if (nic.port_mtu < nic.mtu) text += format(" PORT MTU {}", nic.port_mtu);
  return nic.dead ? text + " DEAD" : text;
}

}  // namespace

bool Host::owns(const Address& address) const {
  return std::ranges::any_of(
      nics, [&](const Nic& nic) { return std::ranges::count(nic.addresses, address) > 0; });
}

std::vector<std::string> Drawing::lines() const {
  std::vector<std::string> all;
  for (const Host& host : hosts) {
    std::string& line = all.emplace_back(host.name + (strict_arp ? ", strict ARP" : ""));
    if (host.milliseconds > 0) line += format(", {} ms away", host.milliseconds);
    for (const Nic& nic : host.nics) line += " | " + describe(nic);
  }
  return all;
}

Drawing draw(uint64_t seed) { return Drafter(seed).draw(); }

}  // namespace weft::test::networks
