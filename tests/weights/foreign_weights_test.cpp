// Files that Torch7, Caffe and PyTorch themselves wrote.
#include "limn/weights/caffe.h"
#include "limn/weights/neuraltalk.h"
#include "limn/weights/torch7.h"
#include "support/support.h"

namespace limn::test {
namespace {

class RealWeights : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!exists(folder)) GTEST_SKIP() << folder << " is absent";
  }
  File open(const Path& name) const { return {folder / name, File::Mode::kRead}; }

  std::vector<float> values_of(const Path& name, const StoredArray& array) const {
    TensorFile file(folder / name);
    file.add("it", array);
    std::vector<float> values(array.shape.elements());
    file.read("it", 0, values);
    return values;
  }

  Path folder = real_data_folder() / "formats";
};

TEST_F(RealWeights, Torch7TensorsHaveTheirValues) {
  const auto array_in = [&](const char* name) {
    return torch7::Archive(open(name)).root().array().value();
  };
  const StoredArray doubles = array_in("t7/doubletensor.t7");
  EXPECT_EQ(doubles.shape, (Shape{2, 3}));
  EXPECT_THAT(values_of("t7/doubletensor.t7", doubles), ElementsAre(1, 2, 3, 4, 5, 6.9F));
  EXPECT_EQ(array_in("t7/floattensor.t7").element, Element::kFloat32);
}

TEST_F(RealWeights, Torch7CyclesFunctionsAndGraphsAreRead) {
  const torch7::Archive cycle(open("t7/recursive_kv_table.t7"));
  EXPECT_EQ(cycle.root().fields().at(0).first.object(), cycle.root().object());
  EXPECT_EQ(torch7::Archive(open("t7/function_upvals.t7")).root().class_name(), "function");
  EXPECT_EQ(torch7::Archive(open("t7/nngraph_node.t7")).root().class_name(), "nngraph.Node");

  const torch7::Archive graph(open("t7/gmodule_with_linear_identity.t7"));
  int linear_layers = 0;
  for (const torch7::Value& node : graph.root()["forwardnodes"].list()) {
    const torch7::Value& module = node["data"]["module"];
    if (module.class_name() != "nn.Linear") continue;
    ++linear_layers;
    EXPECT_EQ(module["weight"].array().value().shape[0], module["bias"].array().value().shape[0]);
  }
  EXPECT_EQ(linear_layers, 1);
}

TEST_F(RealWeights, AnotherProgramsLanguageModelParsesAndIsRefused) {
  const File file = open("t7/torch_rnn_checkpoint_500.t7");
  EXPECT_EQ(torch7::Archive(file).root()["model"].class_name(), "nn.LanguageModel");
  EXPECT_THAT(error_of([&] { read_neuraltalk_model(file); }),
              HasSubstr("not a checkpoint of NeuralTalk2's"));
}

TEST_F(RealWeights, CaffeLayersHaveTheShapesOfTheirPrototxt) {
  for (const char* name : {"v1_lenet", "v1_cifar10_quick", "v2_mtcnn_det2"}) {
    EXPECT_EQ(weights_format(folder / "caffe" / (name + std::string(".caffemodel"))),
              WeightsFormat::kCaffe);
  }
  const std::vector<CaffeLayer> lenet = read_caffe_layers(open("caffe/v1_lenet.caffemodel"));
  ASSERT_EQ(lenet.size(), 4);
  EXPECT_EQ(lenet[1].blobs.at(0).shape, (Shape{50, 20, 5, 5}));
  EXPECT_EQ(lenet[2].name, "ip1");
  EXPECT_EQ(lenet[2].blobs.at(0).shape, (Shape{1, 1, 500, 800}));
  const std::vector<CaffeLayer> faces = read_caffe_layers(open("caffe/v2_mtcnn_det2.caffemodel"));
  EXPECT_EQ(faces.at(0).name, "conv1");
  EXPECT_EQ(faces.at(0).blobs.at(0).shape, (Shape{28, 3, 3, 3}));
}

TEST_F(RealWeights, PicklesAreRecognised) {
  for (const char* name : {"pth/legacy_lpips_v01_vgg.pth", "pth/zip_lstm_state_dict.pth"}) {
    EXPECT_THAT(error_of([&] { weights_format(folder / name); }),
                AllOf(HasSubstr("PyTorch pickle"), HasSubstr("python3 -c")));
  }
}

}  // namespace
}  // namespace limn::test
