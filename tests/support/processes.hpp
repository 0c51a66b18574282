// Two processes that are joined by a socket.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace test {

/// It forks, so it must be made before the first call of CUDA. The parent is rank 0.
class two_processes {
 public:
  two_processes() {
    int ends[2];
    child_ = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 ? fork() : -1;
    if (child_ < 0) throw std::system_error(errno, std::generic_category());
    socket_ = ends[rank()];
    close(ends[1 - rank()]);
  }

  int rank() const { return child_ == 0 ? 1 : 0; }

  /// Both call it, and each gets the other's value.
  template <class T>
  T trade(T own) const {
    expect(send(socket_, &own, sizeof own, MSG_NOSIGNAL) == sizeof own);
    expect(recv(socket_, &own, sizeof own, MSG_WAITALL) == sizeof own);
    return own;
  }

  void meet() const { trade('m'); }

  /// Both call it, and each gets a descriptor of the other's file.
  int trade_files(int own) const {
    char byte = 0;
    iovec data{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof own)] = {};
    msghdr message{nullptr, 0, &data, 1, control, sizeof control, 0};
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    *rights = {CMSG_LEN(sizeof own), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &own, sizeof own);
    expect(sendmsg(socket_, &message, MSG_NOSIGNAL) == 1 && recvmsg(socket_, &message, 0) == 1);
    std::memcpy(&own, CMSG_DATA(rights), sizeof own);
    return own;
  }

  /// For rank 0. It waits for the other to end, and returns whether that succeeded.
  bool has_other_succeeded() const {
    int status = 0;
    return waitpid(child_, &status, 0) == child_ && status == 0;
  }

 private:
  static void expect(bool has_worked) {
    if (!has_worked) throw std::runtime_error("the other process has gone");
  }

  pid_t child_ = 0;
  int socket_ = -1;
};

}  // namespace test
