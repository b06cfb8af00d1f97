// A list whose members carry their own links, so that it never allocates.
#pragma once

namespace weft {

// A type derives from one Hook for each list that it can be in at a time, told apart by `Role`.
// It leaves its list when it is destroyed.
template <class Role = void>
class Hook {
 public:
  Hook() = default;
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  ~Hook() {
    if (linked()) unlink();
  }

  bool linked() const { return next_ != this; }
  void unlink() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }

 private:
  template <class, class>
  friend class List;

  Hook* previous_ = this;
  Hook* next_ = this;
};

template <class T, class Role = void>
class List {
 public:
  // The current member may leave the list, or be destroyed, in the course of a loop.
  class Iterator {
   public:
    explicit Iterator(Hook<Role>* at) : at_(at), next_(at->next_) {}
    T& operator*() const { return static_cast<T&>(*at_); }
    void operator++() { *this = Iterator(next_); }
    bool operator!=(const Iterator& other) const { return at_ != other.at_; }

   private:
    Hook<Role>* at_;
    Hook<Role>* next_;
  };

  Iterator begin() const { return Iterator(head_.next_); }
  Iterator end() const { return Iterator(&head_); }
  bool empty() const { return !head_.linked(); }
  T& front() const { return static_cast<T&>(*head_.next_); }

  // Takes `member` out of any other list of this role.
  void push_back(T& member) { link_before(head_, member); }
  static void insert_before(T& place, T& member) { link_before(place, member); }

  static void remove(T& member) { static_cast<Hook<Role>&>(member).unlink(); }

  template <class Predicate>
  T* find(Predicate matches) const {
    for (T& member : *this) {
      if (matches(member)) return &member;
    }
    return nullptr;
  }

 private:
  static void link_before(Hook<Role>& place, Hook<Role>& hook) {
    hook.unlink();
    hook.previous_ = place.previous_;
    hook.next_ = &place;
    place.previous_->next_ = &hook;
    place.previous_ = &hook;
  }

  mutable Hook<Role> head_;
};

}  // namespace weft
