// Compiles only if our declarations of XLA's interface agree with the header that jaxlib ships.
#include "xla/ffi/api/c_api.h"
#include "xla_ffi.h"

using namespace customop::runtime::xla;

#define SAME(Ours, ours, Theirs, theirs)                                      \
  static_assert(offsetof(Ours, ours) == offsetof(XLA_FFI_##Theirs, theirs) && \
                sizeof(Ours{}.ours) == sizeof(XLA_FFI_##Theirs{}.theirs));
// XLA refuses a struct that is shorter than it expects.
#define WHOLE(Ours, Theirs) static_assert(sizeof(Ours) >= XLA_FFI_##Theirs##_STRUCT_SIZE);

static_assert(kMajorVersion == XLA_FFI_API_MAJOR && kMinorVersion <= XLA_FFI_API_MINOR);
static_assert(kMetadataExtension == XLA_FFI_Extension_Metadata);
static_assert(kArrayAttr == XLA_FFI_AttrType_ARRAY && kStringAttr == XLA_FFI_AttrType_STRING);
static_assert(kUnknown == XLA_FFI_Error_Code_UNKNOWN);
static_assert(kInvalidArgument == XLA_FFI_Error_Code_INVALID_ARGUMENT);
static_assert(kResourceExhausted == XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);
static_assert(kUnimplemented == XLA_FFI_Error_Code_UNIMPLEMENTED);

#define SAME_CODE(ours, theirs, code) static_assert(code == XLA_FFI_DataType_##theirs);
CUSTOMOP_XLA_DTYPES(SAME_CODE)

SAME(Header, size, CallFrame, struct_size)
SAME(Header, extensions, CallFrame, extension_start)
SAME(Version, major, Api_Version, major_version)
SAME(Version, minor, Api_Version, minor_version)
SAME(Metadata, version, Metadata, api_version)
SAME(Metadata, traits, Metadata, traits)
SAME(MetadataExtension, base.type, Metadata_Extension, extension_base.type)
SAME(MetadataExtension, base.next, Metadata_Extension, extension_base.next)
SAME(MetadataExtension, metadata, Metadata_Extension, metadata)

SAME(Buffer, dtype, Buffer, dtype)
SAME(Buffer, data, Buffer, data)
SAME(Buffer, rank, Buffer, rank)
SAME(Buffer, sizes, Buffer, dims)
SAME(Buffers, count, Args, size)
SAME(Buffers, items, Args, args)
SAME(Buffers, count, Rets, size)
SAME(Buffers, items, Rets, rets)
SAME(Text, data, ByteSpan, ptr)
SAME(Text, size, ByteSpan, len)
SAME(Array, dtype, Array, dtype)
SAME(Array, size, Array, size)
SAME(Array, data, Array, data)
SAME(Attrs, count, Attrs, size)
SAME(Attrs, kinds, Attrs, types)
SAME(Attrs, names, Attrs, names)
SAME(Attrs, values, Attrs, attrs)
SAME(CallFrame, api, CallFrame, api)
SAME(CallFrame, context, CallFrame, ctx)
SAME(CallFrame, operands, CallFrame, args)
SAME(CallFrame, results, CallFrame, rets)
SAME(CallFrame, attrs, CallFrame, attrs)

SAME(Api, create_error, Api, XLA_FFI_Error_Create)
WHOLE(CreateError, Error_Create_Args)
SAME(CreateError, message, Error_Create_Args, message)
SAME(CreateError, code, Error_Create_Args, errc)

#if XLA_FFI_API_MINOR < 4
SAME(Api, read_error, Api, XLA_FFI_Error_GetMessage)
WHOLE(ReadError, Error_GetMessage_Args)
SAME(ReadError, error, Error_GetMessage_Args, error)
SAME(ReadError, message, Error_GetMessage_Args, message)
#else
SAME(Api, read_error, Api, XLA_FFI_Error_GetDetails)
WHOLE(ReadError, Error_GetDetails_Args)
SAME(ReadError, error, Error_GetDetails_Args, error)
SAME(ReadError, message, Error_GetDetails_Args, message)
#endif

SAME(Api, destroy_error, Api, XLA_FFI_Error_Destroy)
WHOLE(DestroyError, Error_Destroy_Args)
SAME(DestroyError, error, Error_Destroy_Args, error)

SAME(Api, get_stream, Api, XLA_FFI_Stream_Get)
WHOLE(GetStream, Stream_Get_Args)
SAME(GetStream, context, Stream_Get_Args, ctx)
SAME(GetStream, stream, Stream_Get_Args, stream)

SAME(Api, get_device, Api, XLA_FFI_DeviceOrdinal_Get)
WHOLE(GetDevice, DeviceOrdinal_Get_Args)
SAME(GetDevice, context, DeviceOrdinal_Get_Args, ctx)
SAME(GetDevice, ordinal, DeviceOrdinal_Get_Args, device_ordinal)

SAME(Api, allocate_memory, Api, XLA_FFI_DeviceMemory_Allocate)
WHOLE(AllocateMemory, DeviceMemory_Allocate_Args)
SAME(AllocateMemory, context, DeviceMemory_Allocate_Args, ctx)
SAME(AllocateMemory, bytes, DeviceMemory_Allocate_Args, size)
SAME(AllocateMemory, alignment, DeviceMemory_Allocate_Args, alignment)
SAME(AllocateMemory, data, DeviceMemory_Allocate_Args, data)

SAME(Api, free_memory, Api, XLA_FFI_DeviceMemory_Free)
WHOLE(FreeMemory, DeviceMemory_Free_Args)
SAME(FreeMemory, context, DeviceMemory_Free_Args, ctx)
SAME(FreeMemory, bytes, DeviceMemory_Free_Args, size)
SAME(FreeMemory, data, DeviceMemory_Free_Args, data)
