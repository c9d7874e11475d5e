#ifndef FARSHORE_PROTOCOL_SESSION_SPEC_H_
#define FARSHORE_PROTOCOL_SESSION_SPEC_H_

#include <algorithm>
#include <cstdint>

#include "farshore/internal/v1/stored.pb.h"

namespace farshore {

// The fields of a Session that follow from its spec, on every server.
inline v1::Session DescribeSpec(const internal::v1::SessionSpec& spec) {
  v1::Session session;
  session.set_session_id(spec.session_id());
  session.set_tenant(spec.tenant());
  if (spec.has_owner()) *session.mutable_owner() = spec.owner();
  if (spec.has_create_time()) {
    *session.mutable_create_time() = spec.create_time();
  }
  session.set_job_id(spec.job_id());
  session.set_memory_budget(spec.memory());
  session.set_exclusive(spec.exclusive());
  session.set_recoverable(spec.request().recoverable());
  session.set_epoch(spec.epoch());
  return session;
}

// Session.memory_reserved. A budget that comes from a quota reserves nothing.
inline uint64_t ReservedOn(const v1::Device& device,
                           const internal::v1::SessionSpec& spec) {
  if (spec.exclusive()) return device.memory();
  return spec.request().memory() > 0 ? spec.memory() : 0;
}

// The device memory that a session keeps from others.
inline uint64_t MemoryTaken(const v1::Session& session) {
  return std::max(session.memory_reserved(), session.memory_used());
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_SESSION_SPEC_H_
