#include "support/web_server.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>
#include <utility>

#include "limn/core/error.h"

namespace limn::test {
namespace {

Request read_request(int connection) {
  std::string head;
  char next = 0;
  while (!head.ends_with("\r\n\r\n") && recv(connection, &next, 1, 0) == 1) head += next;
  std::istringstream lines(head);
  Request request;
  lines >> request.method >> request.path;
  for (std::string line; std::getline(lines >> std::ws, line, '\r');) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos) request.headers[line.substr(0, colon)] = line.substr(colon + 2);
  }
  return request;
}

std::string head_of(Reply reply) {
  if (!reply.without_length) {
    reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  }
  std::string head = fmt::format("HTTP/1.1 {} Status\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

}  // namespace

std::string Request::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Reply serve_file(const Request& request, const std::string& contents) {
  const std::string range = request.header("Range");
  if (range.empty()) return {.body = contents};
  const size_t first = std::stoul(range.substr(range.find('=') + 1));
  const size_t size = contents.size();
  if (first >= size) return {.status = 416};
  return {.status = 206,
          .headers = {{"Content-Range", fmt::format("bytes {}-{}/{}", first, size - 1, size)}},
          .body = contents.substr(first)};
}

WebServer::WebServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (bind(listener_, generic, length) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &length) != 0) {
    throw Error("cannot listen on the loopback interface");
  }
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] { accept_connections(); });
}

WebServer::~WebServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::vector<Request> WebServer::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

void WebServer::accept_connections() {
  std::vector<std::jthread> workers;
  while (true) {
    const int connection = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    if (connection < 0 && errno == EINTR) continue;
    if (connection < 0) return;
    workers.emplace_back([this, connection] { answer(connection); });
  }
}

void WebServer::answer(int connection) {
  const Request request = read_request(connection);
  std::unique_lock lock(mutex_);
  requests_.push_back(request);
  const Reply reply = handler_(request);
  lock.unlock();

  std::string message = head_of(reply);
  if (request.method != "HEAD") {
    message += reply.body.substr(0, reply.cut_after.value_or(reply.body.size()));
  }
  send(connection, message.data(), message.size(), MSG_NOSIGNAL);
  char ignored = 0;
  if (reply.then_stall) recv(connection, &ignored, 1, 0);
  close(connection);
}

}  // namespace limn::test
