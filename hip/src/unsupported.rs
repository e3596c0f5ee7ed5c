//! The rest of the names that HIP 5 to 7 export, since a program does not load if one that it imports is missing.
//!
//! Each says once that it was called, and fails. None reads its arguments, so one signature serves for all.

use crate::call::call;
use crate::report;
use crate::status::Status;
use std::ffi::{c_char, c_int};
use std::sync::Once;

fn announce(name: &str, once: &Once) {
    once.call_once(|| report::warn(&format!("{name} is not supported")));
}

macro_rules! unsupported {
    ($result:ty, $failure:expr; $($name:ident)*) => {$(
        /// Not supported.
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> $result {
            static ANNOUNCED: Once = Once::new();
            announce(stringify!($name), &ANNOUNCED);
            $failure
        }
    )*};
}

unsupported! {
    Status, call(|| Err(Status::NotSupported));

    // Textures, surfaces, and the arrays that hold their images.
    __hipRegisterSurface __hipRegisterTexture hipArray3DCreate hipArray3DGetDescriptor
    hipArrayCreate hipArrayDestroy hipArrayGetDescriptor hipArrayGetInfo hipBindTexture
    hipBindTexture2D hipBindTextureToArray hipBindTextureToMipmappedArray hipCreateSurfaceObject
    hipCreateTextureObject hipDestroySurfaceObject hipDestroyTextureObject
    hipDeviceGetTexture1DLinearMaxWidth hipExternalMemoryGetMappedMipmappedArray hipFreeArray
    hipFreeMipmappedArray hipGetChannelDesc hipGetMipmappedArrayLevel hipGetTextureAlignmentOffset
    hipGetTextureObjectResourceDesc hipGetTextureObjectResourceViewDesc
    hipGetTextureObjectTextureDesc hipGetTextureReference hipGraphicsSubResourceGetMappedArray
    hipMalloc3DArray hipMallocArray hipMallocMipmappedArray hipMemMapArrayAsync
    hipMemcpy2DArrayToArray hipMemcpy2DFromArray hipMemcpy2DFromArrayAsync
    hipMemcpy2DFromArrayAsync_spt hipMemcpy2DFromArray_spt hipMemcpy2DToArray
    hipMemcpy2DToArrayAsync hipMemcpy2DToArrayAsync_spt hipMemcpy2DToArray_spt hipMemcpyAtoA
    hipMemcpyAtoD hipMemcpyAtoH hipMemcpyAtoHAsync hipMemcpyDtoA hipMemcpyFromArray
    hipMemcpyFromArray_spt hipMemcpyHtoA hipMemcpyHtoAAsync hipMemcpyToArray hipMipmappedArrayCreate
    hipMipmappedArrayDestroy hipMipmappedArrayGetLevel hipModuleGetTexRef hipTexObjectCreate
    hipTexObjectDestroy hipTexObjectGetResourceDesc hipTexObjectGetResourceViewDesc
    hipTexObjectGetTextureDesc hipTexRefGetAddress hipTexRefGetAddressMode hipTexRefGetArray
    hipTexRefGetBorderColor hipTexRefGetFilterMode hipTexRefGetFlags hipTexRefGetFormat
    hipTexRefGetMaxAnisotropy hipTexRefGetMipMappedArray hipTexRefGetMipmapFilterMode
    hipTexRefGetMipmapLevelBias hipTexRefGetMipmapLevelClamp hipTexRefSetAddress
    hipTexRefSetAddress2D hipTexRefSetAddressMode hipTexRefSetArray hipTexRefSetBorderColor
    hipTexRefSetFilterMode hipTexRefSetFlags hipTexRefSetFormat hipTexRefSetMaxAnisotropy
    hipTexRefSetMipmapFilterMode hipTexRefSetMipmapLevelBias hipTexRefSetMipmapLevelClamp
    hipTexRefSetMipmappedArray hipUnbindTexture

    // Sharing between processes.
    hipIpcCloseMemHandle hipIpcGetEventHandle hipIpcGetMemHandle hipIpcOpenEventHandle
    hipIpcOpenMemHandle hipMemPoolExportPointer hipMemPoolExportToShareableHandle
    hipMemPoolImportFromShareableHandle hipMemPoolImportPointer

    // Other APIs' memory and semaphores.
    hipDestroyExternalMemory hipDestroyExternalSemaphore hipExternalMemoryGetMappedBuffer
    hipGLGetDevices hipGraphAddExternalSemaphoresSignalNode hipGraphAddExternalSemaphoresWaitNode
    hipGraphExecExternalSemaphoresSignalNodeSetParams
    hipGraphExecExternalSemaphoresWaitNodeSetParams hipGraphExternalSemaphoresSignalNodeGetParams
    hipGraphExternalSemaphoresSignalNodeSetParams hipGraphExternalSemaphoresWaitNodeGetParams
    hipGraphExternalSemaphoresWaitNodeSetParams hipGraphicsGLRegisterBuffer
    hipGraphicsGLRegisterImage hipGraphicsMapResources hipGraphicsResourceGetMappedPointer
    hipGraphicsUnmapResources hipGraphicsUnregisterResource hipImportExternalMemory
    hipImportExternalSemaphore hipSignalExternalSemaphoresAsync hipWaitExternalSemaphoresAsync

    // Virtual memory management.
    hipMemAddressFree hipMemAddressReserve hipMemCreate hipMemExportToShareableHandle
    hipMemGetAccess hipMemGetAllocationGranularity hipMemGetAllocationPropertiesFromHandle
    hipMemGetHandleForAddressRange hipMemImportFromShareableHandle hipMemMap hipMemRelease
    hipMemRetainAllocationHandle hipMemSetAccess hipMemUnmap

    // The settings of the deprecated contexts.
    hipCtxDisablePeerAccess hipCtxEnablePeerAccess hipCtxGetApiVersion hipCtxGetCacheConfig
    hipCtxGetFlags hipCtxGetSharedMemConfig hipCtxSetCacheConfig hipCtxSetSharedMemConfig
    hipDevicePrimaryCtxSetFlags

    // Libraries, and linking at run time.
    hipKernelGetLibrary hipKernelGetName hipKernelGetParamInfo hipLibraryEnumerateKernels
    hipLibraryGetKernel hipLibraryGetKernelCount hipLibraryLoadData hipLibraryLoadFromFile
    hipLibraryUnload hipLinkAddData hipLinkAddFile hipLinkComplete hipLinkCreate hipLinkDestroy

    // Batches.
    hipGraphAddBatchMemOpNode hipGraphBatchMemOpNodeGetParams hipGraphBatchMemOpNodeSetParams
    hipGraphExecBatchMemOpNodeSetParams hipMemcpy3DBatchAsync hipMemcpyBatchAsync
    hipStreamBatchMemOp

    // Tools, and the rest.
    __hipGetPCH hipExtHostAlloc hipOccupancyAvailableDynamicSMemPerBlock hipPointerSetAttribute
    hipProfilerStart hipProfilerStop hipRegisterActivityCallback hipRegisterApiCallback
    hipRegisterTracerCallback hipRemoveActivityCallback hipRemoveApiCallback hipSetValidDevices
    hipStreamCopyAttributes hipStreamGetAttribute hipStreamSetAttribute hip_init
}

// These have no status to fail with.
unsupported! {
    *const c_char, c"unknown".as_ptr();
    hipApiName hipGetCmdName amd_dbgapi_get_build_name amd_dbgapi_get_git_hash
}
unsupported! { usize, 0; amd_dbgapi_get_build_id }

/// `hipChannelFormatDesc`.
#[repr(C)]
pub struct ChannelFormat {
    bits: [c_int; 4],
    kind: c_int,
}

/// Describes a texture's elements. It cannot fail, so the refusal comes from the function that takes its result.
#[unsafe(no_mangle)]
pub extern "C" fn hipCreateChannelDesc(
    x: c_int,
    y: c_int,
    z: c_int,
    w: c_int,
    kind: c_int,
) -> ChannelFormat {
    ChannelFormat {
        bits: [x, y, z, w],
        kind,
    }
}
