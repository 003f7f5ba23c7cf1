//! The embedded fatbins. The driver is opened only when they are run, so a host needs none to start.

const std = @import("std");
const options = @import("options.zig");

const Kernel = struct { name: [*:0]const u8, fatbin: [*]const u8 };
const Handle = ?*anyopaque;

pub const kernels: []const Kernel = if (options.cuda) &.{ embed("fill"), embed("square") } else &.{};

fn embed(comptime name: [:0]const u8) Kernel {
    const aligned = struct {
        const bytes align(8) = @embedFile("fatbins/" ++ name ++ ".fatbin").*;
    };
    return .{ .name = name, .fatbin = &aligned.bytes };
}

/// These driver functions take up to 11 arguments of one machine word. Those left out are 0.
fn call(driver: *std.DynLib, name: [:0]const u8, arguments: anytype) !void {
    const W = usize;
    const Function = *const fn (W, W, W, W, W, W, W, W, W, W, W) callconv(.c) c_int;
    var words: std.meta.ArgsTuple(@typeInfo(Function).pointer.child) = .{0} ** 11;
    inline for (arguments, 0..) |argument, place| {
        words[place] = switch (@typeInfo(@TypeOf(argument))) {
            .int, .comptime_int => argument,
            else => @intFromPtr(argument),
        };
    }
    const function = driver.lookup(Function, name) orelse return error.DriverTooOld;
    if (@call(.auto, function, words) != 0) return error.DriverCallFailed;
}

pub fn sumOfSquares(count: u8) !u32 {
    if (kernels.len == 0) return error.BuiltWithoutKernels;
    var driver = std.DynLib.open("libcuda.so.1") catch return error.NoDriver;
    var context: Handle = null;
    var memory: usize = 0;
    var values = [_]u32{0} ** 255;
    const bytes = @as(usize, count) * @sizeOf(u32);
    try call(&driver, "cuInit", .{0});
    try call(&driver, "cuDevicePrimaryCtxRetain", .{ &context, 0 });
    try call(&driver, "cuCtxSetCurrent", .{context});
    try call(&driver, "cuMemAlloc_v2", .{ &memory, bytes });
    for (kernels) |kernel| {
        var module: Handle = null;
        var function: Handle = null;
        var parameters = [_]*usize{&memory};
        try call(&driver, "cuModuleLoadData", .{ &module, kernel.fatbin });
        try call(&driver, "cuModuleGetFunction", .{ &function, module, kernel.name });
        try call(&driver, "cuLaunchKernel", .{ function, 1, 1, 1, count, 1, 1, 0, 0, &parameters });
    }
    try call(&driver, "cuMemcpyDtoH_v2", .{ &values, memory, bytes });
    var sum: u32 = 0;
    for (values) |value| sum += value;
    return sum;
}
