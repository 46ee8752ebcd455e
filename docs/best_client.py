"""Asks a hone server for one conv's best schedule: best_client.py ACCESS_FILE DEVICE SPEC."""

import json
import sys
from pathlib import Path

import grpc

from proto import service_pb2  # type: ignore[attr-defined]


def main(access_file: str, device: str, spec: str) -> None:
    access = json.loads(Path(access_file).read_text())
    channel = grpc.secure_channel(
        access["address"],
        grpc.ssl_channel_credentials(access["certificate"].encode()),
        [("grpc.ssl_target_name_override", "hone-server"), ("grpc.enable_http_proxy", 0)],
    )
    best = channel.unary_unary(
        "/hone.proto.Records/Best",
        service_pb2.BestRequest.SerializeToString,
        service_pb2.BestReply.FromString,
    )
    request = service_pb2.BestRequest(conv2d=spec, placement={"device": device})
    task = best(request, metadata=[("authorization", "Bearer " + access["credential"])]).tasks[0]
    print(task.schedule, f"{task.gflops:.1f} GFLOPS, {task.gain:.2f}x" if task.tuned else "untuned")


if __name__ == "__main__":
    main(*sys.argv[1:])
