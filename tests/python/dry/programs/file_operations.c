// Does one of test_sandbox_property.py's operations with no shared library, so that nothing can be interposed.

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static int put(const char* path, int flags) {
  const int file = open(path, O_WRONLY | O_CREAT | flags, 0644);
  return file < 0 || write(file, "new", 3) != 3;
}

int main(int count, char** words) {
  if (count != 4) {
    return 2;
  }
  const char* first = words[2];
  const char* second = words[3];
#define OPERATION(name, call)        \
  if (strcmp(words[1], name) == 0) { \
    return (call) != 0;              \
  }
  OPERATION("write", put(first, O_TRUNC))
  OPERATION("append", put(first, O_APPEND))
  OPERATION("truncate", truncate(first, 1))
  OPERATION("remove", unlink(first))
  OPERATION("mkdir", mkdir(first, 0755))
  OPERATION("rmdir", rmdir(first))
  OPERATION("rename", rename(first, second))
  OPERATION("link", link(first, second))
  OPERATION("symlink", symlink(first, second))
  OPERATION("chmod", fchmod(open(first, O_RDONLY), 0750))
  OPERATION("touch", utimensat(AT_FDCWD, first, NULL, 0))
  OPERATION("label", setxattr(first, "user.label", "new", 3, 0))
  return 2;
}
