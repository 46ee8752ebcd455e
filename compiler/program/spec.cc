#include "compiler/program/spec.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <map>

#include "compiler/graph/quantization.h"

namespace hone {
namespace {

constexpr size_t kMaxWords = 6;

enum class Needs : uint8_t { kNothing, kChannels, kImage };

struct Word {
  const char* name;
  Needs operand;
  Formula (*apply)(const Formula& x, const Formula& operand);
};

// A word comes before any other that is a part of it.
constexpr std::array<Word, 9> kWords = {{
    {"bias", Needs::kChannels, [](const Formula& x, const Formula& y) { return x + y; }},
    {"scale", Needs::kChannels, [](const Formula& x, const Formula& y) { return x * y; }},
    {"add", Needs::kImage, [](const Formula& x, const Formula& y) { return x + y; }},
    {"mul", Needs::kImage, [](const Formula& x, const Formula& y) { return x * y; }},
    {"relu6", Needs::kNothing,
     [](const Formula& x, const Formula&) {
       return Clip(x, Formula::Literal(0), Formula::Literal(6));
     }},
    {"relu", Needs::kNothing, [](const Formula& x, const Formula&) { return Relu(x); }},
    {"silu", Needs::kNothing, [](const Formula& x, const Formula&) { return x * Sigmoid(x); }},
    {"sigmoid", Needs::kNothing, [](const Formula& x, const Formula&) { return Sigmoid(x); }},
    {"hardswish", Needs::kNothing, [](const Formula& x, const Formula&) { return HardSwish(x); }},
}};

Shape OperandShape(Needs needs, const Shape& domain) {
  return needs == Needs::kImage ? domain : Shape{1, domain[kChannelAxis], 1, 1};
}

// One more word that leads from `sofar` towards `formula`.
const Word* Extend(const Workload& workload, const Formula& formula, const Shape& domain,
                   Formula& sofar) {
  for (const Word& word : kWords) {
    for (const int index : word.operand == Needs::kNothing ? std::vector{0} : formula.Inputs()) {
      if (word.operand != Needs::kNothing &&
          workload.inputs[index].shape != OperandShape(word.operand, domain)) {
        continue;
      }
      Formula longer = word.apply(sofar, Formula::Input(index));
      if (!formula.Contains(longer)) continue;
      sofar = std::move(longer);
      return &word;
    }
  }
  return nullptr;
}

// A formula as words such as "bias+add+relu", applied in turn to `start`. Empty if there are none.
std::string InWords(const Workload& workload, const Formula& formula, const Formula& start,
                    const Shape& domain) {
  if (!workload.stage().windowed()) return "";
  std::vector<const char*> names;
  for (Formula sofar = start; sofar != formula;) {
    const Word* word = Extend(workload, formula, domain, sofar);
    if (word == nullptr || names.size() == kMaxWords) return "";
    names.push_back(word->name);
  }
  return fmt::format("{}", fmt::join(names, "+"));
}

// What the words of an integer conv start from. They end in uint8 codes.
Formula ScaledSum(int scales) {
  return Cast(Formula::Result(DType::kInt32), DType::kFloat32) * Formula::Input(scales);
}

std::vector<std::string> FusionFields(const Workload& workload, bool only_words) {
  const Stage& stage = workload.stage();
  std::vector<std::string> fields;
  const auto add = [&](const std::string& key, const Formula& formula, const Formula& start,
                       const Shape& domain) {
    const std::string words = InWords(workload, formula, start, domain);
    if (formula == start || (only_words && words.empty())) return;
    fields.push_back(key + "=" + (words.empty() ? ToString(formula) : words));
  };
  if (!stage.elementwise()) {
    add("prologue", stage.prologue, stage.integer() ? ConvCodes{0}.Prologue() : Formula::Input(0),
        InputImage(stage.anchor));
  }
  if (stage.integer() && stage.epilogue.op == Formula::Op::kSaturate &&
      stage.epilogue.dtype == DType::kUint8) {
    add("epilogue", stage.epilogue.arguments[0], ScaledSum(stage.weights + 1),
        workload.output.shape);
  } else {
    add("epilogue", stage.epilogue, Formula::Result(), workload.output.shape);
  }
  return fields;
}

class SpecParser {
 public:
  StatusOr<ConvSpec> Parse(const std::string& text) && {
    for (const auto field : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
      std::pair<std::string, std::string> pair = absl::StrSplit(field, absl::MaxSplits('=', 1));
      absl::StripAsciiWhitespace(&pair.first);
      absl::StripAsciiWhitespace(&pair.second);
      absl::AsciiStrToLower(&pair.first);
      absl::AsciiStrToLower(&pair.second);
      if (pair.second.empty()) return BadInput("'{}' has no value", pair.first);
      if (!fields_.insert(pair).second) return BadInput("'{}' is given twice", pair.first);
    }
    HONE_ASSIGN_OR_RETURN(const Conv conv, Geometry());
    HONE_ASSIGN_OR_RETURN(const Stage stage, StageOf(conv));
    const std::string weights = Take("weights", "");
    if (!weights.empty() && weights != "hot" && weights != "cold") {
      return BadInput("weights must be hot or cold, not '{}'", weights);
    }
    HONE_ASSIGN_OR_RETURN(const Precision precision, ParsePrecision(Take("precision", "fp32")));
    if (!fields_.empty()) return BadInput("'{}' is not a known field", fields_.begin()->first);
    graph_.outputs = {{"output", graph_.AddNode("conv2d", Compute{{stage}}, graph_.inputs,
                                                {stage.epilogue.dtype, OutputImage(conv)})}};
    return ConvSpec{std::move(graph_),
                    weights.empty() ? std::nullopt : std::optional(weights == "cold"), precision};
  }

 private:
  std::string Take(const std::string& key, const std::string& absent) {
    const auto field = fields_.extract(key);
    return field ? field.mapped() : absent;
  }

  // Numbers joined by 'x', repeated up to `count` of them.
  StatusOr<Shape> Numbers(const std::string& key, const std::string& absent, size_t count) {
    const std::string text = Take(key, absent);
    if (text.empty()) return BadInput("'{}' is missing", key);
    Shape numbers;
    for (const auto part : absl::StrSplit(text, 'x')) {
      if (!absl::SimpleAtoi(part, &numbers.emplace_back())) {
        return BadInput("{}={} is not a whole number", key, text);
      }
    }
    const size_t given = numbers.size();
    if (count % given != 0) return BadInput("{}={} has the wrong count of numbers", key, text);
    while (numbers.size() < count) numbers.push_back(numbers[numbers.size() - given]);
    return numbers;
  }

  StatusOr<Conv> Geometry() {
    HONE_ASSIGN_OR_RETURN(const Shape n, Numbers("n", "1", 1));
    HONE_ASSIGN_OR_RETURN(const Shape c, Numbers("c", "", 1));
    HONE_ASSIGN_OR_RETURN(const Shape h, Numbers("h", "", 1));
    HONE_ASSIGN_OR_RETURN(const Shape w, Numbers("w", "", 1));
    HONE_ASSIGN_OR_RETURN(const Shape k, Numbers("k", "", 1));
    HONE_ASSIGN_OR_RETURN(const Shape groups, Numbers("groups", "1", 1));
    HONE_ASSIGN_OR_RETURN(const Shape kernel, Numbers("kernel", "", 2));
    HONE_ASSIGN_OR_RETURN(const Shape stride, Numbers("stride", "1", 2));
    HONE_ASSIGN_OR_RETURN(const Shape dilation, Numbers("dilation", "1", 2));
    HONE_ASSIGN_OR_RETURN(const Shape pad, Numbers("pad", "0", 4));
    const Conv conv = {n[0],
                       c[0],
                       k[0],
                       groups[0],
                       {h[0], kernel[0], stride[0], dilation[0], pad[0], pad[2]},
                       {w[0], kernel[1], stride[1], dilation[1], pad[1], pad[3]}};
    HONE_RETURN_IF_ERROR(CheckAnchor(conv));
    return conv;
  }

  StatusOr<Stage> StageOf(const Conv& conv) {
    const std::string dtype = Take("dtype", "float32");
    const bool integer = dtype == "int8" || dtype == "uint8";
    if (!integer && dtype != "float32" && dtype != "fp32" && dtype != "f32")
      return BadInput("dtype '{}' is not supported; use float32 or int8", dtype);
    Stage stage = {conv,
                   Operand("data", InputImage(conv), integer ? DType::kUint8 : DType::kFloat32)};
    stage.weights =
        Operand("weight", conv.weight_shape(), integer ? DType::kInt8 : DType::kFloat32).index;
    if (integer) {
      if (Take("prologue", "none") != "none") return BadInput("an int8 conv has no prologue");
      stage = {conv, ConvCodes{stage.prologue.index}.Prologue(), stage.weights,
               ScaledSum(Operand("scale", OperandShape(Needs::kChannels, OutputImage(conv))).index),
               DType::kInt32};
    }
    HONE_RETURN_IF_ERROR(ApplyWords("prologue", InputImage(conv), stage.prologue));
    HONE_RETURN_IF_ERROR(ApplyWords("epilogue", OutputImage(conv), stage.epilogue));
    if (integer) stage.epilogue = Saturate(stage.epilogue, DType::kUint8);
    return stage;
  }

  Formula Operand(const std::string& name, const Shape& shape, DType dtype = DType::kFloat32) {
    const int earlier = name_counts_[name]++;
    graph_.inputs.push_back(graph_.AddValue(
        {earlier == 0 ? name : fmt::format("{}{}", name, earlier + 1), {dtype, shape}}));
    return Formula::Input(static_cast<int>(graph_.inputs.size()) - 1, dtype);
  }

  Status ApplyWords(const std::string& key, const Shape& domain, Formula& formula) {
    const std::string text = Take(key, "none");
    if (text == "none") return OkStatus();
    const std::vector<std::string> names = absl::StrSplit(text, absl::ByAnyChar("+_"));
    if (names.size() > kMaxWords) return BadInput("{} is limited to {} words", key, kMaxWords);
    for (const std::string& given : names) {
      const std::string name = given == "residual" ? "add" : given;
      const auto* word = std::ranges::find(kWords, name, &Word::name);
      if (word == kWords.end()) {
        std::vector<const char*> known(kWords.size());
        std::ranges::transform(kWords, known.begin(), &Word::name);
        return BadInput("{} '{}' is not known; join any of {} with '+'", key, name,
                        fmt::join(known, ", "));
      }
      if (2 * formula.size() + 10 > kMaxFormulaSize) return BadInput("{} is too long", key);
      formula = word->apply(formula, word->operand == Needs::kNothing
                                         ? Formula()
                                         : Operand(name, OperandShape(word->operand, domain)));
    }
    return OkStatus();
  }

  std::map<std::string, std::string> fields_;
  std::map<std::string, int> name_counts_;
  Graph graph_;
};

}  // namespace

StatusOr<ConvSpec> ParseConvSpec(const std::string& text) {
  StatusOr<ConvSpec> spec = SpecParser().Parse(text);
  if (spec.ok()) return spec;
  return BadInput("--conv2d '{}': {}. An example is c=64,h=56,w=56,k=64,kernel=3x3,pad=1", text,
                  Message(spec.status()));
}

std::string WriteConvSpec(const Workload& workload, bool cold_weights) {
  std::vector<std::string> fields = FusionFields(workload, /*only_words=*/true);
  fields.insert(fields.begin(), Identity(workload));
  return fmt::format("{},weights={}", fmt::join(fields, ","), cold_weights ? "cold" : "hot");
}

std::string Fusion(const Workload& workload) {
  if (workload.routine() != nullptr) return "";
  return fmt::format("{}", fmt::join(FusionFields(workload, /*only_words=*/false), ","));
}

}  // namespace hone
