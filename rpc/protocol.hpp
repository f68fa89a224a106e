// What an agent and its clients agree on. A request is a POST whose body, like its reply's, is one message.
#pragma once

namespace tilewright::protocol {

/// Hands a message to a worker, which is started if need be.
inline constexpr const char* kCallPath = "/call";
/// Ends a worker.
inline constexpr const char* kClosePath = "/close";
inline constexpr const char* kContentType = "application/octet-stream";

/// Both ways: kMessageFormat's version, which must be equal.
inline constexpr const char* kVersionHeader = "Tilewright-Protocol";
/// The client's own name for its worker.
inline constexpr const char* kWorkerHeader = "Tilewright-Worker";
/// Seconds after which the worker is killed.
inline constexpr const char* kTimeoutHeader = "Tilewright-Timeout";
/// In requests: the client wants one of the bytes below a few times a second, until the reply starts. They
/// tell it that the agent is alive, and tell the agent, by failing, that the client has gone.
inline constexpr const char* kPulseHeader = "Tilewright-Pulse";
inline constexpr char kWorkingPulse = '.', kQueueingPulse = ',';
/// In replies: the largest request in bytes.
inline constexpr const char* kLimitHeader = "Tilewright-Max-Request";

inline constexpr int kOk = 200, kBadRequest = 400, kUnauthorized = 401, kWrongVersion = 409, kTooLarge = 413;

}  // namespace tilewright::protocol
