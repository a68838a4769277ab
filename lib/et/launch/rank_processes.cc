#include "et/launch/rank_processes.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <bit>
#include <fstream>
#include <sstream>
#include <utility>

#include "et/base/files.h"
#include "et/base/text.h"

namespace et {

bool RunsPythonDirectly(const std::vector<std::string>& command) {
  return MatchesAny("python python3 python3.*",
                    std::filesystem::path(command.front()).filename().string());
}

RankProcesses::RankProcesses(std::vector<std::string> command, Environment environment,
                             Isolation isolation, std::filesystem::path folder, bool forks)
    : command_(std::move(command)),
      environment_(std::move(environment)),
      isolation_(std::move(isolation)),
      folder_(std::move(folder)),
      forks_(forks) {}

// Two ranks that differ in one coordinate of a mesh of powers of two often get different servers.
std::size_t RankProcesses::ServerOf(int rank) {
  return std::popcount(static_cast<unsigned>(rank)) % 2;
}

bool RankProcesses::CanStart(int rank) const {
  const Server& server = servers_.at(ServerOf(rank));
  return server.child == nullptr || !server.child->is_running() || server.has_forked;
}

Status RankProcesses::StartServer(Server& server, Environment environment) {
  const std::string stem = folder_ / fmt::format("server-{}", files_++);
  const auto create = [&](const char* suffix) {
    return Descriptor(open((stem + suffix).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  };
  server = {.stem = stem, .requests = create(".requests"), .replies = create(".replies")};
  if (!server.requests.is_open() || !server.replies.is_open()) {
    return MachineError(fmt::format("cannot write in {}: {}", folder_.string(), SystemReason()));
  }
  environment["PYTHON_ET_DRY_SERVER"] = stem;
  Result<std::unique_ptr<Child>> child = StartIsolated(command_, environment, isolation_);
  if (!child.ok()) return child.error();
  server.child = *std::move(child);
  return Ok();
}

Status RankProcesses::Start(int rank, const Environment& own_variables) {
  Environment environment = own_variables;
  environment.insert(environment_.begin(), environment_.end());
  if (!forks_) {
    Result<std::unique_ptr<Child>> child = StartIsolated(command_, environment, isolation_);
    if (!child.ok()) return child.error();
    processes_[rank] = {.child = *std::move(child)};
    return Ok();
  }
  // A server has its first rank's variables, and stands for that rank if it ends before it forks.
  Server& server = servers_.at(ServerOf(rank));
  if (server.child == nullptr || !server.child->is_running()) {
    if (Status started = StartServer(server, std::move(environment)); !started.ok()) return started;
  }
  const std::filesystem::path output = folder_ / fmt::format("output-{}", files_++);
  processes_[rank] = {.child = server.child, .forked_output = output};
  const nlohmann::json request = {
      {"rank", rank}, {"variables", own_variables}, {"output", output.filename().string()}};
  if (WriteAll(server.requests.get(), request.dump() + '\n')) return Ok();
  return MachineError(fmt::format("cannot write in {}: {}", folder_.string(), SystemReason()));
}

// A reply is "started RANK PID" or "ended PID STATUS".
void RankProcesses::ReadReplies(Server& server) {
  std::array<char, 4096> buffer = {};
  for (ssize_t count = 0; (count = read(server.replies.get(), buffer.data(), buffer.size())) > 0;) {
    server.unread.append(buffer.data(), count);
  }
  const std::size_t whole = server.unread.rfind('\n') + 1;
  std::istringstream replies(server.unread.substr(0, whole));
  server.unread.erase(0, whole);
  std::string kind;
  for (int first = 0, second = 0; replies >> kind >> first >> second;) {
    server.has_forked = true;
    for (auto& [rank, process] : processes_) {
      if (kind == "started" && rank == first) process.forked = second;
      if (kind == "ended" && process.forked == first) process.status = second;
    }
  }
}

void RankProcesses::Poll() {
  for (auto& [rank, process] : processes_) process.child->Poll();
  for (Server& server : servers_) {
    if (server.child == nullptr) continue;
    server.child->Poll();
    ReadReplies(server);
  }
}

std::optional<int> RankProcesses::StatusOf(int rank) const {
  const Process& process = processes_.at(rank);
  if (process.status || process.child->is_running()) return process.status;
  return process.child->shell_status();
}

std::string RankProcesses::OutputOf(int rank, std::size_t from) const {
  const Process& process = processes_.at(rank);
  std::string output = process.child->Output();
  const std::size_t skipped = std::min(from, output.size());
  output.erase(0, skipped);
  if (!process.forked_output) return output;
  std::ifstream own(*process.forked_output);
  own.seekg(static_cast<std::streamoff>(from - skipped));
  return output.append(std::istreambuf_iterator<char>(own), {});
}

std::int64_t RankProcesses::HeldBytesOf(int rank) const {
  const Process& process = processes_.at(rank);
  if (!process.forked_output) return process.child->HeldBytesWithDescendants();
  return process.forked > 0 ? HeldBytesOfFamily(process.forked) : 0;
}

void RankProcesses::Remove(int rank) {
  const Process& process = processes_.at(rank);
  if (!StatusOf(rank)) {
    process.forked > 0 ? KillFamily(process.forked) : process.child->KillWithDescendants();
  }
  if (process.forked_output) unlink(process.forked_output->c_str());
  processes_.erase(rank);
}

}  // namespace et
