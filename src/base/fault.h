/* Named places where a test can kill the process: DELTABOX_FAULT=NAME:N dies at the Nth visit. */
#pragma once

void fault_point(const char *name);
