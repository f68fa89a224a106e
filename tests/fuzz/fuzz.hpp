// The fuzz targets, and the mutators that know their formats. scripts/fuzz builds and runs them.
//
// A target hands one input to the product. It returns, or throws InputError or std::bad_alloc; anything else
// is a finding.
#pragma once

#include <filesystem>
#include <random>
#include <string>
#include <string_view>

#include "ops/graph.hpp"

namespace tilewright::fuzz {

// models.cpp
void try_onnx(std::string_view input);
void try_tflite(std::string_view input);
/// The .prototxt, a zero byte, and the .caffemodel.
void try_caffe(std::string_view input);

/// Whether the reference would soon be done with the graph. Much work is what some valid models ask for.
bool is_quick(const Graph& graph);
/// Small values, among them indices that are out of range; or, for some `variant`s, all 0 or all 1.
Tensor example(const TensorType& type, size_t variant);

// stored.cpp
void try_npz(std::string_view input);
void try_package(std::string_view input);
/// An archive whose text has a request's head on each line. The requests share its tensors.
void try_agent(std::string_view input);

/// The path of a file in memory, which holds `contents` until the next call.
std::filesystem::path file_with(std::string_view contents);

// mutators.cpp, and stored.cpp for the formats that have checksums
using Random = std::minstd_rand;
/// libFuzzer's own mutations.
void mutate_bytes(std::string& bytes, Random& random);
/// Changes an aligned integer or float, so that offsets stay right.
void mutate_words(std::string& bytes, Random& random);
/// Changes a number or a name, or drops or repeats a bracketed part.
void mutate_text(std::string& text, Random& random);
void mutate_protobuf(std::string& bytes, Random& random);
void mutate_caffe(std::string& input, Random& random);
void mutate_npz(std::string& bytes, Random& random);
void mutate_archive(std::string& bytes, Random& random);

}  // namespace tilewright::fuzz
