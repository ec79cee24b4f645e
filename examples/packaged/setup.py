from customop import CppExtension, setup

setup(
    ext_modules=[
        CppExtension(["csrc/decay.cc"], name="signals.filters"),
        CppExtension(["csrc/soft_clip.cc"], name="signals.shaping"),
    ],
    include_dirs=["csrc/include"],
)
