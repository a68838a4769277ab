#include "et/chakra/file.h"

#include <fmt/format.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "et/base/text.h"
#include "records.pb.h"

namespace et::chakra {
namespace {

namespace io = google::protobuf::io;

// Adapts a ByteSource to protobuf. The stream ends when the source fails or exceeds a limit.
class SourceStream : public io::CopyingInputStream {
 public:
  SourceStream(ByteSource& source, const Limits& limits) : source_(source), limits_(limits) {}

  int Read(void* buffer, int size) override {
    const Result<std::size_t> count =
        source_.Read({static_cast<char*>(buffer), static_cast<std::size_t>(size)});
    if (!count.ok()) {
      fault = {.rule = Rule::kUnreadableFile, .message = count.error().message};
    } else if (const auto excess =
                   FindExcess(source_, bytes += static_cast<std::int64_t>(*count), limits_)) {
      fault = {.rule = Rule::kLimitPassed, .message = *excess};
    }
    return fault ? -1 : static_cast<int>(*count);
  }

  std::optional<Finding> fault;
  std::int64_t bytes = 0;

 private:
  ByteSource& source_;
  const Limits& limits_;
};

Attribute FromRecord(const records::Attribute& record) {
  using Record = records::Attribute;
  const auto integer = [&](ValueType type, auto value) {
    return Attribute{record.name(), type, static_cast<std::int64_t>(value)};
  };
  using enum ValueType;
  switch (record.value_case()) {
    case Record::kFlag:
      return integer(kBool, record.flag());
    case Record::kSigned32:
      return integer(kInt32, record.signed32());
    case Record::kSigned64:
      return integer(kInt64, record.signed64());
    case Record::kUnsigned64:
      return integer(kUInt64, record.unsigned64());
    case Record::kFlags:
      return integer(kBoolList, std::ranges::count(record.flags().values(), true));
    case Record::kText:
      return {record.name(), kString, 0, record.text()};
    case Record::kReal:
    case Record::kShortReal:
    case Record::VALUE_NOT_SET:
      return integer(kOther, 0);
    default:  // Only one of these fields is set, and the others read as 0.
      return integer(
          kOtherInteger,
          record.fixed_unsigned64() | record.unsigned32() | record.fixed_unsigned32() |
              static_cast<std::uint64_t>(record.zigzag32() | record.zigzag64() |
                                         record.fixed_signed32() | record.fixed_signed64()));
  }
}

template <typename Record>
Attributes AttributesOf(const Record& record) {
  Attributes attributes;
  for (const records::Attribute& each : record.attributes()) {
    attributes.all.push_back(FromRecord(each));
  }
  return attributes;
}

Node FromRecord(const records::GraphNode& record) {
  Node node{.id = record.id(),
            .name = record.name(),
            .type = static_cast<NodeType>(record.type()),
            .duration_us = record.duration_us(),
            .attributes = AttributesOf(record)};
  for (const auto* ids : {&record.control_dependencies(), &record.data_dependencies()}) {
    node.dependencies.insert(node.dependencies.end(), ids->begin(), ids->end());
  }
  if (node.type == NodeType::kMetadata) node.input_values = record.inputs().values();
  return node;
}

// Detects unknown fields by size, because older protobuf versions hide them in a lite message.
bool HasOtherFields(records::Header header) {
  header.clear_version();
  header.clear_attributes();
  return header.ByteSizeLong() > 0;
}

class RecordReader {
 public:
  RecordReader(ByteSource& source, const Limits& limits)
      : source_(source), limits_(limits), stream_(source, limits), buffered_(&stream_) {}

  File Read() && {
    while (NextRecord() && Decode()) ++count_;
    if (stream_.fault) fault_ = stream_.fault;
    if (!fault_ && source_.EndedEarly()) Stop(Rule::kCutOff, "its gzip data is cut off");
    if (!fault_ && count_ == 0) Stop(Rule::kEmptyFile, "the file is empty");
    if (fault_) {
      file_.is_whole = false;
      file_.findings.Add(*fault_);
      if (fault_->rule == Rule::kLimitPassed) file_.nodes = {};
    } else if (source_.IsZipped()) {
      file_.findings.Add(Rule::kChakraLimitsSimulator, std::nullopt,
                         "ASTRA-sim does not read gzip; unzip the file for it", "gzip");
    }
    return std::move(file_);
  }

 private:
  bool Stop(Rule rule, std::string message) {
    fault_ = {.rule = rule, .message = std::move(message)};
    return false;
  }

  bool NextRecord() {
    // A CodedInputStream reads at most 2 GiB, so each record gets a new one.
    io::CodedInputStream in(&buffered_);
    const void* data = nullptr;
    if (int left = 0; !in.GetDirectBufferPointer(&data, &left)) return false;
    std::uint64_t size = 0;
    const bool has_size = in.ReadVarint64(&size);
    if (has_size && size >= static_cast<std::uint64_t>(limits_.node_bytes)) {
      return Stop(Rule::kLimitPassed, LimitText(fmt::format("record {} is longer", count_ + 1),
                                                FormatBytes(limits_.node_bytes), "node-size"));
    }
    if (count_ > limits_.nodes) {
      return Stop(Rule::kLimitPassed,
                  LimitText("the file has more nodes", std::to_string(limits_.nodes), "nodes"));
    }
    if (has_size && size == 0 && count_ > 0) {
      return Stop(
          Rule::kChakraRecord,
          fmt::format("record {} is empty, which Chakra's reader takes for the end", count_ + 1));
    }
    return (has_size && in.ReadString(&record_, static_cast<int>(size))) ||
           Stop(Rule::kCutOff, fmt::format("the file is cut off in record {}", count_ + 1));
  }

  bool Decode() {
    // A node record also parses as a header, but leaves unknown fields, which tells the two apart.
    if (records::Header header;
        count_ == 0 && header.ParseFromString(record_) && !HasOtherFields(header)) {
      file_.version = header.version();
      file_.attributes = AttributesOf(header);
      return true;
    }
    if (!node_.ParseFromString(record_)) {
      return Stop(Rule::kChakraRecord,
                  fmt::format("record {} is no protobuf of a node", count_ + 1));
    }
    file_.nodes.push_back(FromRecord(node_));
    if (count_ == 0) {
      file_.findings.Add(Rule::kChakraRecord, file_.nodes.back().place(),
                         "the file has no GlobalMetadata record, so the simulator takes this node "
                         "for it and loses it");
    }
    return true;
  }

  ByteSource& source_;
  const Limits& limits_;
  SourceStream stream_;
  io::CopyingInputStreamAdaptor buffered_;
  std::string record_;
  records::GraphNode node_;
  std::int64_t count_ = 0;
  std::optional<Finding> fault_;
  File file_;
};

template <typename Record>
void AppendRecord(Record& record, const Attributes& attributes, io::CodedOutputStream& out) {
  for (const Attribute& attribute : attributes.all) {
    records::Attribute& added = *record.add_attributes();
    added.set_name(attribute.name);
    if (attribute.type == ValueType::kBool) added.set_flag(attribute.integer != 0);
    if (attribute.type == ValueType::kInt32) {
      added.set_signed32(static_cast<int>(attribute.integer));
    }
    if (attribute.type == ValueType::kInt64) added.set_signed64(attribute.integer);
    if (attribute.type == ValueType::kUInt64) added.set_unsigned64(attribute.integer);
    if (attribute.type == ValueType::kString) added.set_text(ValidUtf8(attribute.text));
  }
  out.WriteVarint64(record.ByteSizeLong());
  record.SerializeWithCachedSizes(&out);
}

}  // namespace

std::string_view ToString(ValueType type) {
  constexpr auto kNames = std::to_array<std::string_view>({"bool", "int32", "int64", "uint64",
                                                           "another kind of integer", "string",
                                                           "bool_list", "no integer or string"});
  return kNames.at(static_cast<std::size_t>(type));
}

ValueType TypeOf(std::string_view attribute) {
  using enum ValueType;
  if (IsOneOf(attribute, {"num_ops", "comm_type", "comm_size", "world_size"})) return kInt64;
  if (IsOneOf(attribute, {"comm_src", "comm_dst", "comm_tag", "comm_priority"})) return kInt32;
  if (attribute == "is_cpu_op") return kBool;
  if (attribute == "tensor_size") return kUInt64;
  if (attribute == "pg_name") return kString;
  return attribute == "involved_dim" ? kBoolList : kOther;
}

Attribute MakeAttribute(std::string_view name, std::int64_t value) {
  const ValueType type = TypeOf(name);
  return {std::string(name), type, value, type == ValueType::kString ? std::to_string(value) : ""};
}

const Attribute* Attributes::Find(std::string_view name) const {
  const auto found = std::ranges::find(all, name, &Attribute::name);
  return found != all.end() ? &*found : nullptr;
}

std::int64_t Attributes::Integer(std::string_view name) const {
  const Attribute* const attribute = Find(name);
  return attribute != nullptr ? attribute->integer : 0;
}

File Read(ByteSource& source, const Limits& limits) { return RecordReader(source, limits).Read(); }

std::string Encode(const File& file) {
  std::string bytes;
  {
    io::StringOutputStream stream(&bytes);
    io::CodedOutputStream out(&stream);
    records::Header header;
    header.set_version(file.version);
    AppendRecord(header, file.attributes, out);
    records::GraphNode record;
    for (const Node& node : file.nodes) {
      record.Clear();
      record.set_id(node.id);
      record.set_name(ValidUtf8(node.name));
      record.set_type(static_cast<std::int32_t>(node.type));
      // ASTRA-sim's older reader ignores control dependencies.
      record.mutable_data_dependencies()->Add(node.dependencies.begin(), node.dependencies.end());
      record.set_duration_us(node.duration_us);
      AppendRecord(record, node.attributes, out);
    }
  }
  return bytes;
}

}  // namespace et::chakra
