#include "runtime/litert/delegate.hpp"

#include <algorithm>
#include <cstdio>
#include <tuple>

#ifdef __ANDROID__
#include <android/log.h>
#endif

#include "core/error.hpp"
#include "runtime/litert/model_file.hpp"
#include "runtime/package_file.hpp"

namespace tilewright::litert {
namespace {

/// LiteRT's bindings show what a delegate reports only if it also fails.
void warn(const std::string& text) {
#ifdef __ANDROID__
  __android_log_write(ANDROID_LOG_WARN, "Tilewright", text.c_str());
#else
  std::ignore = std::fprintf(stderr, "Tilewright: %s\n", text.c_str());
#endif
}

void refuse_other_delegates(Context& context, const IntArray& plan) {
  for (const int index : plan.values()) {
    NodeRecord* node = nullptr;
    Registration* registration = nullptr;
    if (context.get_node(&context, index, &node, &registration) != Status::Ok ||
        registration->builtin_code == Registration::kDelegateCode)
      throw InputError("another delegate has taken a part of the model, so add this one first");
  }
}

}  // namespace

Delegate::Delegate(const std::filesystem::path& package, SessionOptions options)
    : path_(package), options_(std::move(options)) {
  record_.data = this;
  record_.prepare = [](Context* context, DelegateRecord* record) { return of(record).take_over(*context); };
  record_.flags = DelegateRecord::kAllowsDynamicTensors;
  try {
    package_ = load_package(package);
  } catch (const Error& error) {
    load_error_ = error.what();
  }
}

Delegate::Report Delegate::report() {
  const std::scoped_lock lock(mutex_);
  return report_;
}

std::unique_ptr<SessionNode> Delegate::node_for(Context& context, const IntArray& plan) {
  if (!package_) throw InputError("{}", load_error_);
  const std::vector<const Entry*> entries = entries_of(*package_);
  for (size_t position = 0; position < entries.size(); ++position) {
    const std::optional<TfliteOrigin>& origin = entries[position]->origin.tflite;
    const std::byte* const file = origin ? find_file(context, *origin) : nullptr;
    if (!origin || file == nullptr) continue;
    file_ = file;
    if (!package_->states.empty())
      throw InputError("the model has state, which LiteRT could then neither read nor reset");
    refuse_other_delegates(context, plan);
    Session session(*package_, options_);
    const VariantChoice& choice = session.choice();
    report_ = {true, choice.name.empty() ? "the package runs on " + package_->target : to_string(choice)};
    if (!choice.passed_over.empty()) warn(report_.text);
    return std::make_unique<SessionNode>(std::move(session), position, origin->tensors);
  }
  const std::optional<TfliteOrigin>& origin = package_->origin.tflite;
  if (!origin)
    throw InputError("{} was not compiled from a whole TFLite model by this release", path_.string());
  if (lies_in_file(context, *origin, file_)) return nullptr;
  throw InputError(
      "{} was compiled from another model than this interpreter's file, or from another signature",
      path_.string());
}

Status Delegate::take_over(Context& context) {
  const std::scoped_lock lock(mutex_);
  IntArray* plan = nullptr;
  if (context.get_execution_plan(&context, &plan) != Status::Ok) return Status::Error;
  try {
    // LiteRT frees the plan as it replaces the nodes.
    const std::vector<int> nodes(&plan->size, &plan->size + 1 + plan->size);
    const auto& copy = *reinterpret_cast<const IntArray*>(nodes.data());
    node_ = node_for(context, copy);
    if (!node_) return Status::Ok;
    Registration registration = SessionNode::registration();
    registration.init = [](Context*, const char* parameters, size_t) -> void* {
      return of(reinterpret_cast<const DelegateParameters*>(parameters)->delegate).node_.release();
    };
    const Status status = context.replace_nodes(&context, registration, &copy, &record_);
    node_.reset();
    return status;
  } catch (const std::exception& error) {
    report_ = {false, fmt::format("LiteRT runs the model itself, because {}", error.what())};
    warn(report_.text);
    return Status::Ok;
  }
}

}  // namespace tilewright::litert
