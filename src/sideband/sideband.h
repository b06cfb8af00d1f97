// The way to a peer that does not depend on the fabric. It carries what must get through when the
// fabric does not, and it gives the proof that a peer is dead.
#pragma once

#include <string>

#include "host/tls.h"
#include "wire/notes.h"

namespace weft {

// Any thread may call it.
class Sideband {
 public:
  struct News {
    bool heard = false;
    std::vector<std::byte> notes;  // all but pings and pongs; each socket's first is a hello
    std::string end;               // why the peer is taken to be gone, if it is
  };

  virtual ~Sideband() = default;

  // Our name for the peer.
  virtual uint64_t token() const = 0;
  // The secret with which we seal our data. It is known once the peer's DataKey note is.
  virtual Secret data_key() = 0;

  template <class Body>
  void send(const Body& body, wire::Bytes tail = {}) {
    send_note(note_of(body, tail), false);
  }
  // The same, for a note that the peer should answer at once.
  template <class Body>
  void ask(const Body& body) {
    send_note(note_of(body), true);
  }

  virtual News take_news() = 0;
  // What the peer's addresses have answered, if none of them leads to it now. Otherwise "".
  virtual std::string obstacle() = 0;
  virtual void hang_up() = 0;

 protected:
  template <class Body>
  static std::vector<std::byte> note_of(const Body& body, wire::Bytes tail = {}) {
    std::vector<std::byte> note;
    wire::append(note, body, tail);
    return note;
  }

  virtual void send_note(wire::Bytes note, bool expects_answer) = 0;
};

}  // namespace weft
