"""A fused RMSNorm with its gradient, checked against the same work composed from PyTorch calls."""

from pathlib import Path

import torch

import customop

HERE = Path(__file__).parent


def load(cuda=False):
    # Without the .cu file, the calls to its functions stay in the library and are never reached.
    sources = [HERE / "rms_norm.cc"] + [HERE / "rms_norm.cu"] * cuda
    return customop.load("rms_norm", sources).rms_norm


def composed(x, weight, eps=1e-6):
    wide = x.float()
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    return (wide * scale * weight.float()).to(x.dtype)


def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    rms_norm = load(cuda=device == "cuda")
    torch.manual_seed(0)
    for dtype, tolerance in (torch.float32, 1e-4), (torch.bfloat16, 2e-2):
        x = torch.randn(3, 70, 1000, dtype=dtype, device=device, requires_grad=True)
        weight = torch.randn(1000, dtype=dtype, device=device, requires_grad=True)
        cotangent = torch.randn_like(x)
        results = []
        for function in rms_norm, composed:
            out = function(x, weight)
            results.append([out, *torch.autograd.grad(out, (x, weight), cotangent)])
        torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)
        print(f"{dtype} on {device}: the output and both gradients match")


if __name__ == "__main__":
    main()
