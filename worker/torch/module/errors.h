#ifndef FARSHORE_WORKER_TORCH_MODULE_ERRORS_H_
#define FARSHORE_WORKER_TORCH_MODULE_ERRORS_H_

#include <c10/util/Exception.h>

#include <exception>
#include <new>

#include "worker/torch/module/module.h"

namespace farshore::pytorch {

// Calls `function`, and turns whatever it throws into an Error.
template <typename Function>
auto Translated(const Function& function) {
  using enum Error::Type;
  try {
    return function();
  } catch (const c10::OutOfMemoryError& error) {
    throw Error{kOutOfMemory, error.what_without_backtrace()};
  } catch (const c10::IndexError& error) {
    throw Error{kIndex, error.what_without_backtrace()};
  } catch (const c10::ValueError& error) {
    throw Error{kValue, error.what_without_backtrace()};
  } catch (const c10::TypeError& error) {
    throw Error{kType, error.what_without_backtrace()};
  } catch (const c10::NotImplementedError& error) {
    throw Error{kNotImplemented, error.what_without_backtrace()};
  } catch (const c10::LinAlgError& error) {
    throw Error{kLinAlg, error.what_without_backtrace()};
  } catch (const c10::Error& error) {
    throw Error{kRuntime, error.what_without_backtrace()};
  } catch (const std::bad_alloc&) {
    throw Error{kOutOfMemory, "out of memory on the worker's host"};
  } catch (const std::exception& error) {
    throw Error{kRuntime, error.what()};
  }
}

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_ERRORS_H_
