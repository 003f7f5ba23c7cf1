const std = @import("std");
const gpu = @import("gpu.zig");
const options = @import("options.zig");

extern "c" fn printf(format: [*:0]const u8, ...) c_int;

/// The block size, from the release's lib/.
fn threads() !u8 {
    var path: [std.fs.max_path_bytes]u8 = undefined;
    var text: [8]u8 = undefined;
    const bin = try std.fs.cwd().openDir(try std.fs.selfExeDirPath(&path), .{});
    const line = try bin.readFile("../lib/threads", &text);
    return std.fmt.parseInt(u8, std.mem.trim(u8, line, "\n"), 10);
}

pub fn main() !void {
    const option = if (std.os.argv.len > 1) std.mem.span(std.os.argv[1]) else "";
    const count = try threads();
    if (std.mem.eql(u8, option, "--version")) {
        const kernels: c_int = gpu.kernels.len;
        _ = printf("squares %s, with %d kernels\n", options.version.ptr, kernels);
    } else if (std.mem.eql(u8, option, "--sum")) {
        _ = printf("the GPU gives %u\n", try gpu.sumOfSquares(count));
    } else return error.GiveVersionOrSum;
}
