// Usage: acl_programs FOLDER GPU fp32|fp16 SIZE CHANNELS FILTERS WINDOW STRIDE GROUPS
// Has Arm Compute Library prepare one convolution for a Mali, and saves the programs that it built for it.
// Any OpenCL device serves, as nothing is run.
#include <arm_compute/core/CL/CLKernelLibrary.h>
#include <arm_compute/runtime/CL/CLFunctions.h>
#include <arm_compute/runtime/CL/CLScheduler.h>
#include <arm_compute/runtime/CL/CLTensor.h>

#include <fstream>
#include <iostream>

int main(int argc, char** argv) {
  using namespace arm_compute;
  if (argc != 10) {
    std::cerr << "Usage: acl_programs FOLDER GPU fp32|fp16 SIZE CHANNELS FILTERS WINDOW STRIDE GROUPS\n";
    return 2;
  }
  const auto number = [&](int index) { return static_cast<unsigned>(std::stoul(argv[index])); };
  const unsigned size = number(4), channels = number(5), filters = number(6), window = number(7),
                 stride = number(8);
  const bool is_depthwise = number(9) > 1;
  const DataType type = std::string(argv[3]) == "fp16" ? DataType::F16 : DataType::F32;

  CLScheduler::get().default_init();
  CLScheduler::get().set_target(get_target_from_name(argv[2]));
  const auto describe = [&](CLTensor& tensor, const TensorShape& shape) {
    tensor.allocator()->init(TensorInfo(shape, 1, type, DataLayout::NHWC));
  };
  CLTensor input, weights, bias, output;
  const unsigned result = (size - 1) / stride + 1;
  describe(input, TensorShape(channels, size, size));
  describe(weights, is_depthwise ? TensorShape(channels, window, window)
                                 : TensorShape(channels, window, window, filters));
  describe(bias, TensorShape(filters));
  describe(output, TensorShape(filters, result, result));

  const PadStrideInfo sliding(stride, stride, window / 2, window / 2);
  const ActivationLayerInfo relu(ActivationLayerInfo::ActivationFunction::RELU);
  CLDepthwiseConvolutionLayer depthwise;
  CLConvolutionLayer convolution;
  if (is_depthwise) {
    depthwise.configure(&input, &weights, &bias, &output, sliding, 1, relu);
  } else {
    convolution.configure(&input, &weights, &bias, &output, sliding, WeightsInfo(), Size2D(1, 1), relu,
                          /*enable_fast_math=*/true);
  }

  int count = 0;
  for (const auto& [name, program] : CLKernelLibrary::get().get_built_programs()) {
    std::ofstream(std::string(argv[1]) + "/" + std::to_string(count++) + ".cl")
        << "// options: "
        << program.getBuildInfo<CL_PROGRAM_BUILD_OPTIONS>(CLKernelLibrary::get().get_device()) << "\n"
        << program.getInfo<CL_PROGRAM_SOURCE>();
  }
}
