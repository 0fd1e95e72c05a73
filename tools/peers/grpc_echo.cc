// gRPC's asynchronous unary calls, with one completion queue and one thread on each side, requests
// posted in advance, and messages that are reused.

#include <grpcpp/grpcpp.h>
#include <shapes.grpc.pb.h>

#include <deque>
#include <optional>

#include "tools/peers/echo_calls.h"

namespace {

struct Served {
  void await_request(proto::Mirror::AsyncService& service, grpc::ServerCompletionQueue& queue) {
    is_answered = false;
    writer.reset();
    writer.emplace(&context.emplace());
    service.RequestEcho(&*context, &text, &*writer, &queue, &queue, this);
  }

  std::optional<grpc::ServerContext> context;
  std::optional<grpc::ServerAsyncResponseWriter<proto::Text>> writer;
  proto::Text text;
  bool is_answered = false;
};

void serve() {
  proto::Mirror::AsyncService service;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1);
  builder.RegisterService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  std::cout << "listening on 127.0.0.1:" << port << std::endl;

  std::deque<Served> calls(2'048);
  for (Served& call : calls) call.await_request(service, *queue);
  bool ok = false;
  for (void* tag = nullptr; queue->Next(&tag, &ok);) {
    Served& call = *static_cast<Served*>(tag);
    if (std::exchange(call.is_answered, true) || !ok) {
      call.await_request(service, *queue);
    } else {
      call.writer->Finish(call.text, grpc::Status::OK, &call);
    }
  }
}

struct Caller {
  void call(proto::Mirror::Stub& stub, const proto::Text& request, grpc::CompletionQueue& queue) {
    sent = pippin::Clock::now();
    reader.reset();
    reader = stub.AsyncEcho(&context.emplace(), request, &queue);
    reader->Finish(&response, &status, this);
  }

  std::optional<grpc::ClientContext> context;
  std::unique_ptr<grpc::ClientAsyncResponseReader<proto::Text>> reader;
  proto::Text response;
  grpc::Status status;
  pippin::Time sent;
};

void call(const std::string& address, const std::string& text, std::size_t in_flight) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto stub = proto::Mirror::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  proto::Text request;
  request.set_text(text);
  grpc::CompletionQueue queue;
  std::deque<Caller> callers(in_flight);
  peer::CallTimer timer;
  for (Caller& caller : callers) caller.call(*stub, request, queue);
  bool ok = false;
  for (void* tag = nullptr; in_flight != 0 && queue.Next(&tag, &ok);) {
    Caller& caller = *static_cast<Caller*>(tag);
    if (timer.note_answer(caller.sent, caller.status.ok() && caller.response.text() == text)) {
      caller.call(*stub, request, queue);
    } else {
      --in_flight;
    }
  }
  timer.print();
}

}  // namespace

int main(int argc, char** argv) { return peer::serve_or_call(argc, argv, serve, call); }
