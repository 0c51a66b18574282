// A process for each rank, as a launcher such as torchrun would start them. Each has a socket to rank 0.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <vector>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace moe {

class processes {
 public:
  /// It forks, so it must come before the first call of CUDA.
  explicit processes(int count) : count_(count) {
    for (int next = 1; next < count && own_rank_ == 0; ++next) {
      int ends[2];
      const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
      if (child < 0) throw std::system_error(errno, std::generic_category());
      if (child == 0) {
        own_rank_ = next;
        for (const int each : sockets_) close(each);
        sockets_.clear();
      }
      sockets_.push_back(ends[child == 0 ? 1 : 0]);
      close(ends[child == 0 ? 0 : 1]);
    }
  }

  int own_rank() const { return own_rank_; }

  /// Returns every rank's value, once all have called it.
  template <class T>
  std::vector<T> gather(const T& own) const {
    std::vector<T> all(count_, own);
    if (own_rank_ != 0) {
      write_to(sockets_[0], &own, sizeof own);
      read_from(sockets_[0], all.data(), count_ * sizeof own);
      return all;
    }
    for (int rank = 1; rank < count_; ++rank) read_from(sockets_[rank - 1], &all[rank], sizeof own);
    for (const int each : sockets_) write_to(each, all.data(), count_ * sizeof own);
    return all;
  }

  /// Rank 0 waits for the others to end, and throws if one has failed.
  void finish() const {
    for (int rank = 1; rank < count_ && own_rank_ == 0; ++rank) {
      int status = 0;
      if (wait(&status) < 0 || status != 0) throw std::runtime_error("another process has failed");
    }
  }

 private:
  static void expect_whole(ssize_t moved, std::size_t bytes) {
    if (moved != static_cast<ssize_t>(bytes)) throw std::runtime_error("another process has gone");
  }
  static void write_to(int socket, const void* data, std::size_t bytes) {
    expect_whole(send(socket, data, bytes, MSG_NOSIGNAL), bytes);
  }
  static void read_from(int socket, void* data, std::size_t bytes) {
    expect_whole(recv(socket, data, bytes, MSG_WAITALL), bytes);
  }

  int count_;
  int own_rank_ = 0;
  std::vector<int> sockets_;
};

}  // namespace moe
