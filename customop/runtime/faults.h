// For a process that exists to find out whether an op crashes.
#pragma once

namespace customop::runtime {

// On a fatal signal, writes lines to `file`: "fault ADDRESS" for a bad access, and then "op OFFSET"
// for each frame of the stack that is in an op library. The signal then takes its course.
void ReportFaults(int file);

}  // namespace customop::runtime
