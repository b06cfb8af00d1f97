// Encryption and compression, as somebody on the wire sees them.
#include <dlfcn.h>
#include <linux/if_ether.h>
#include <netinet/in.h>
#include <openssl/crypto.h>
#include <sys/socket.h>

#include <fstream>

#include "base/random.h"
#include "fault/network.h"
#include "host/environment.h"
#include "support/wire.h"
#include "tools/tensors.h"
#include "weft/abi/net.h"
#include "wire/handle.h"

namespace weft::test {
namespace {

constexpr std::string_view a_key = "0123456789abcdef0123456789abcdef";

std::string key_file(std::string_view text) {
  std::string path = format("{}/key #{}", variable("TMPDIR"), random_token());
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

// Every packet of this host from now on. The kernel keeps them until they are asked for.
class Recording {
 public:
  Recording() : socket_(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, htons(ETH_P_ALL)), "record") {
    const int room = 64 * MiB;
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
  }

  bool contains(std::string_view text) {
    read_on();
    return packets_.find(text) != std::string::npos;
  }
  // Returns how many bytes there have been.
  size_t read_on() {
    std::string packet(128 * KiB, '\0');
    for (ssize_t size = 0; (size = recv(socket_.get(), packet.data(), packet.size(), 0)) > 0;) {
      packets_.append(packet, 0, size);
    }
    return packets_.size();
  }

 private:
  Descriptor socket_;
  std::string packets_;
};

void write_all_over(Bytes bytes, std::string_view text) {
  for (size_t at = 0; at < bytes.size(); ++at) bytes[at] = std::byte(text[at % text.size()]);
}

// The parameter is WEFT_ENCRYPT.
using Eavesdropper = testing::TestWithParam<std::string>;

TEST_P(Eavesdropper, ReadsThePayloadOnlyInTheClear) {
  NEEDS_NAMESPACES();
  const Environment settings{
      {"WEFT_ENCRYPT", GetParam()}, {"SLURM_JOB_ID", "a private job"}, {"SLURM_PROCID", "0"}};
  const std::pair<size_t, const char*> messages[] = {
      {100, "a small secret"}, {40 * KiB, "a secret ahead of its receive"}, {60 * KiB, "a secret"}};
  Recording recording;
  Child sender([&](Channel& parent) {
    const Plugin plugin;
    const Comm out = connect_to(parent, plugin);
    const Buffer source(out, bulk);
    for (const auto& [size, text] : messages) {
      write_all_over(source.bytes(), text);
      parent.meet();
      out.wait(out.send(source.first(size)));
      parent.meet();
    }
  });
  const Plugin plugin;
  const Comm in = accept_from(sender, plugin);
  const Buffer target(in, bulk);
  EXPECT_EQ(recording.contains("a private job"), GetParam() == "off") << "on the sideband";
  for (const auto& [size, text] : messages) {
    const size_t before = recording.read_on();
    const bool ahead = size == 40 * KiB;
    void* request = ahead ? nullptr : in.receive(target.whole());
    sender.meet();
    if (ahead) sender.meet(), request = in.receive(target.whole());
    ASSERT_EQ(in.wait(request), size);
    if (!ahead) sender.meet();
    EXPECT_EQ(std::memcmp(target.bytes().data(), text, std::strlen(text)), 0);
    EXPECT_GT(recording.read_on(), before + size);
    EXPECT_EQ(recording.contains(format("{0}{0}", text)), GetParam() == "off") << text;
  }
}

INSTANTIATE_TEST_SUITE_P(, Eavesdropper, testing::Values("on", "off"),
                         [](const auto& setting) { return setting.param; });

TEST(Encrypted, BytesThatAreChangedOnTheWayReachNoBuffer) {
  NEEDS_NAMESPACES();
  const Environment settings{{"WEFT_KEY_FILE", key_file(a_key)}};
  const LogCapture log;
  const Plugin plugin;
  const Duplex duplex(plugin);
  carry(duplex);
  run_on(getpid(), R"(nft -f - <<END
      add table ip forger
      add chain ip forger out { type filter hook output priority 0; }
      add rule ip forger out meta l4proto tcp meta length > 20000 @th,1600,32 set 0x55aa55aa
END)");
  const Buffer source(duplex.out, 30 * KiB);
  const Buffer target(duplex.in, 30 * KiB);
  fill(source.bytes(), 1);
  void* request = duplex.in.receive(target.whole());
  status_of([&] { duplex.out.wait(duplex.out.send(source.whole())); });
  EXPECT_EQ(status_of([&] { duplex.in.wait(request); }), Status::remote_error);
  verify_blank(target.bytes(), "the buffer");
  EXPECT_TRUE(warned_once(log, {"fails authentication"}));
}

TEST(Encrypted, RanksThatDifferBothFailAndNameEachOther) {
  const std::string key = key_file(a_key);
  const struct {
    std::string listener[2];  // WEFT_ENCRYPT and WEFT_KEY_FILE
    std::string caller[2];
    const char* words;
  } differences[] = {{{"on", ""}, {"off", ""}, "does not encrypt"},
                     {{"", ""}, {"", key}, "encrypts with a key file"},
                     {{"", key}, {"on", ""}, "encrypts without a key file"},
                     {{"", key}, {"", key_file(format("{}0", a_key))}, "have different keys"}};
  for (const auto& difference : differences) {
    const auto run = [&](Channel& other, const std::string(&values)[2], auto meet) {
      const Environment settings{{"WEFT_ENCRYPT", values[0]}, {"WEFT_KEY_FILE", values[1]}};
      const LogCapture log;
      const Plugin plugin;
      EXPECT_EQ(status_of([&] { meet(other, plugin, 0); }), Status::invalid_usage);
      EXPECT_TRUE(warned_once(log, {difference.words, format("(pid {})", getpid()),
                                    format("(pid {})", other.swap(getpid()))}));
    };
    Child peer([&](Channel& parent) { run(parent, difference.listener, accept_from); });
    run(peer, difference.caller, connect_to);
  }
}

// The handle is made to say that the listener has the caller's key, and then to say nothing of one.
TEST(Encrypted, ACallerWithTheHandleButNotTheKeyIsTurnedAway) {
  Child listener([&](Channel& parent) {
    const Environment settings{{"WEFT_KEY_FILE", key_file(a_key)}};
    const Plugin plugin;
    const Listener open(plugin);
    parent.tell(open.handle());
    while (!parent.ready()) ASSERT_FALSE(open.try_accept());
  });
  auto handle = std::bit_cast<Handle>(listener.hear<NetHandle>());
  for (const bool encrypts : {true, false}) {
    const Environment settings{{"WEFT_ENCRYPT", encrypts ? "on" : "off"}};
    handle.protection = encrypts ? wire::Protection::without_key : wire::Protection::none;
    const LogCapture log;
    const Plugin plugin;
    EXPECT_EQ(status_of([&] { connect(plugin, std::bit_cast<NetHandle>(handle)); }),
              Status::remote_error);
    EXPECT_TRUE(warned_once(log, {"every address refuses us"}));
  }
  listener.signal();
}

TEST(Encrypted, AKeyIsTheSameHoweverAnEditorHasSavedIt) {
  Child peer([&](Channel& parent) {
    const Environment settings{{"WEFT_KEY_FILE", key_file(format("\xef\xbb\xbf{}\r\n", a_key))}};
    const Plugin plugin;
    carry(Duplex(parent, plugin));
  });
  const Environment settings{{"WEFT_KEY_FILE", key_file(a_key)}};
  const Plugin plugin;
  carry(Duplex(peer, plugin));
}

TEST(Encrypted, ASettingThatIsWrongFailsInit) {
  const std::array<std::string, 3> mistakes[] = {
      {"WEFT_KEY_FILE", "/no/such/key", "/no/such/key"},
      {"WEFT_KEY_FILE", key_file(""), "holds 0 bytes"},
      {"WEFT_KEY_FILE", key_file(format("{}\n", a_key.substr(1))), "holds 31 bytes"},
      {"WEFT_KEY_FILE", std::string(variable("TMPDIR")), "directory"},
      {"WEFT_KEY_FILE", "$SECRETS/key", "is refused"},
      {"WEFT_KEYFILE", key_file(a_key), "did you mean WEFT_KEY_FILE"},
      {"WEFT_ENCRYPT", "always", "is refused"},
      {"WEFT_ENCRYPTION", "on", "did you mean WEFT_ENCRYPT"}};
  for (const auto& [name, value, words] : mistakes) {
    const Environment settings{{name, value}};
    const LogCapture log;
    EXPECT_EQ(status_of([] { Plugin(); }), Status::invalid_usage) << value;
    EXPECT_TRUE(warned_once(log, {words}));
    EXPECT_TRUE(log.warnings(a_key.substr(1)).empty());
  }
  const Environment settings{{"WEFT_KEY_FILE", key_file(a_key)}, {"WEFT_ENCRYPT", "off"}};
  const LogCapture log;
  EXPECT_EQ(status_of([] { Plugin(); }), Status::invalid_usage);
}

TEST(EncryptedOnRdma, FailsInitWithTheReason) {
  const Environment settings{{"WEFT_ENCRYPT", "on"}};
  const LogCapture log;
  EXPECT_EQ(status_of([] { Plugin(); }), Status::invalid_usage);
  EXPECT_TRUE(warned_once(log, {"only on TCP", "provider cxi"}));
}

// Weft tells an NCCL by the library that holds its logger.
abi::Logger logger_of_nccl(std::string_view kind) {
  const std::string file = format(".libs/libfake-nccl-{}.so", kind);
  void* logger = dlsym(dlopen(file.c_str(), RTLD_NOW), "fake_logger");
  if (logger == nullptr) throw Failure("cannot load " + file);
  return reinterpret_cast<abi::Logger>(logger);
}

const abi::Net<12>& newest_table() {
  return *static_cast<abi::Net<12>*>(
      dlsym(dlopen(plugin_file().c_str(), RTLD_NOW), "ncclNetPlugin_v12"));
}

TEST(Encrypted, ByDefaultUnderAnNcclThatMayEncrypt) {
  const std::pair<const char*, bool> nccls[] = {{"old", false}, {"new", true}, {"static", true}};
  for (const auto& nccl : nccls) {
    Child([&](Channel&) {
      const auto& table = newest_table();
      void* context = nullptr;
      void* listener = nullptr;
      Handle handle;
      require(table.init(&context, 1, nullptr, logger_of_nccl(nccl.first), nullptr), "init");
      require(table.listen(context, 0, &handle, &listener), "listen");
      EXPECT_EQ(handle.protection != wire::Protection::none, nccl.second) << nccl.first;
      require(table.finalize(context), "finalize");
    }).join();
  }
}

TEST(Encrypted, AnotherProviderOverIpIsRefusedUnderAnNcclThatMayEncrypt) {
  const Environment settings{{"FI_PROVIDER", "sockets"}};
  const std::pair<const char*, Status> nccls[] = {{"old", Status::success},
                                                  {"new", Status::invalid_usage}};
  for (const auto& nccl : nccls) {
    Child([&](Channel&) {
      void* context = nullptr;
      EXPECT_EQ(newest_table().init(&context, 1, nullptr, logger_of_nccl(nccl.first), nullptr),
                nccl.second);
      if (context != nullptr) require(newest_table().finalize(context), "finalize");
    }).join();
  }
}

// Python's ssl module starts OpenSSL in this way, which has it shut down at exit.
TEST(Encrypted, DoneSendsArriveThoughTheProgramShutsOpensslDownAtExit) {
  const Environment settings{{"WEFT_ENCRYPT", "on"}};
  const Plan plan = Plan::of({8, bulk}).repeated(16);
  Child sender([&](Channel& parent) {
    ASSERT_EQ(OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CRYPTO_STRINGS, nullptr), 1);
    // It ends after OpenSSL has, as a communicator in a static object would.
    static std::optional<Plugin> plugin;
    static Comm out;
    std::atexit(OPENSSL_cleanup);
    leaks_are_expected = true;  // OpenSSL can free nothing after that
    out = connect_to(parent, plugin.emplace());
    carry(out, plan);
    std::exit(0);
  });
  const LogCapture log;
  const Plugin plugin;
  // It stays open, so that the sender's `close` has a frame to seal.
  const Comm in = accept_from(sender, plugin);
  carry(in, plan);
  sender.join();
}

struct Squeeze {
  const char* name;
  Contents contents;
  const char* compress;  // the settings
  const char* encrypt;
  bool shrinks;
};

using Compressed = testing::TestWithParam<Squeeze>;

// The wire is so slow that it is the limit, however busy the machine is.
TEST_P(Compressed, WhereTheWireIsTheLimitAndTheDataShrinks) {
  NEEDS_WIRE();
  const Squeeze& squeeze = GetParam();
  const Environment settings{{"WEFT_COMPRESS", squeeze.compress},
                             {"WEFT_ENCRYPT", squeeze.encrypt}};
  constexpr size_t rounds = 8;
  std::vector<std::byte> tensor(bulk);
  fill_with(squeeze.contents, tensor, 1);
  const Wire wire(2, {.megabits = 20, .round_trip = 1ms});
  Child receiver = wire.start(1, [&](Channel& parent) {
    const Plugin plugin;
    const Comm in = accept_from(parent, plugin);
    const Buffer target(in, bulk);
    for (size_t round = 0; round < rounds; ++round) {
      blank(target.bytes());
      ASSERT_EQ(in.wait(in.receive(target.whole())), bulk);
      ASSERT_TRUE(std::ranges::equal(target.bytes(), tensor));
      parent.meet();
    }
  });
  wire.enter(0);
  const Plugin plugin;
  const Comm out = connect_to(receiver, plugin);
  const Buffer source(out, bulk);
  std::ranges::copy(tensor, source.bytes().begin());
  uint64_t least = UINT64_MAX;  // on the wire, where TCP may repeat some
  for (size_t round = 0; round < rounds; ++round) {
    const uint64_t before = wire.sent_by(0).bytes;
    out.wait(out.send(source.whole()));
    receiver.meet();
    least = std::min(least, wire.sent_by(0).bytes - before);
  }
  if (squeeze.shrinks) {
    EXPECT_LT(least, bulk * 10 / 13);
  } else {
    EXPECT_GE(least, bulk);
  }
}

INSTANTIATE_TEST_SUITE_P(, Compressed,
                         testing::Values(Squeeze{"by_default", Contents::bf16, "", "", true},
                                         Squeeze{"random", Contents::random, "", "", false},
                                         Squeeze{"off", Contents::bf16, "off", "", false},
                                         Squeeze{"encrypted", Contents::bf16, "", "on", false},
                                         Squeeze{"both_on", Contents::bf16, "on", "on", true}),
                         [](const auto& squeeze) { return squeeze.param.name; });

}  // namespace
}  // namespace weft::test
