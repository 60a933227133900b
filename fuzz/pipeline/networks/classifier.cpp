#include "fuzz/pipeline/network.hpp"

namespace ulpfuzz {
namespace {

constexpr const char* kConv = "n=n c=c h=h w=w k=channels r=3 s=3 pad_h=1 pad_w=1";
constexpr const char* kPixels = "rows=n*channels*h cols=w";
constexpr const char* kPool = "n=n c=channels h=h w=w r=2 s=2";
constexpr const char* kLogits = "rows=n cols=classes";

const NetworkRegistration kClassifier({
    .name = "classifier",
    .summary = "3x3 convolution, ReLU, 2x2 max pooling, linear, softmax, with a cross-entropy loss",
    .dims = {{"n", "sample", 16, DimRole::row},
             {"c", "channel", 1, DimRole::other, 64, {1, 3}},
             {"h", "row", 28},
             {"w", "column", 28},
             {"channels", "channel", 4, DimRole::other, 64, {4, 8, 16}},
             {"classes", "class", 10, DimRole::other, 1024, {2, 10}}},
    .derived_dims = {{"window", "3"}, {"pooled_w", "w/2"}, {"pooled", "h/2*pooled_w*channels"}, {"one", "1"}},
    .data = {{"x", {"n", "c", "h", "w"}, "one_signed"},
             {"labels", {"n"}, "labels", 0, "classes"},
             {"loss_scale", {"one"}, "ones"}},
    .parameters = {{"w1", {"channels", "c", "window", "window"}, "uniform", -2},
                   {"w2", {"pooled", "classes"}, "uniform", -4}},
    .forward = {{"conv", "conv2d", kConv, "x=x weight=w1 out=z"},
                {"relu", "relu", kPixels, "x=z out=active"},
                {"pool", "max_pool2d", kPool, "x=active out=a"},
                {"linear", "matmul", "m=n n=classes k=pooled", "a=a b=w2 c=logits"},
                {"softmax", "softmax", kLogits, "x=logits out=probabilities"},
                {"loss", "cross_entropy", kLogits, "x=logits target=labels out=loss"}},
    .backward = {{"loss_grad", "cross_entropy_backward", kLogits,
                  "grad_out=loss_scale x=logits target=labels grad_x=grad_logits"},
                 {"linear_weight_grad", "matmul", "m=pooled n=classes k=n", "a=a.T b=grad_logits c=grad_w2"},
                 {"linear_data_grad", "matmul", "m=n n=pooled k=classes", "a=grad_logits b=w2.T c=grad_a"},
                 {"pool_grad", "max_pool2d_backward", kPool, "grad_out=grad_a x=active grad_x=grad_active"},
                 {"relu_grad", "relu_backward", kPixels, "grad_out=grad_active x=z grad_x=grad_z"},
                 {"conv_weight_grad", "conv2d_backward_filter", kConv,
                  "grad_out=grad_z x=x grad_weight=grad_w1"}},
    .twins = {{"cross_entropy", "log_of_underflow"},
              {"cross_entropy_backward", "divides_by_probability"},
              {"relu", "illegal_address"}},
});

}  // namespace
}  // namespace ulpfuzz
