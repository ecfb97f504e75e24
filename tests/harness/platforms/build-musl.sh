#!/bin/sh
# Builds Debian's source of CPython against musl, with the libraries that ringid needs, into the folder given.
set -eu
prefix=$1 here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# A list of source packages of its own leaves the system's apt as it is.
mkdir -p lists/partial "$prefix/bin" "$prefix/include" "$prefix/lib"
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' | sort -u >sources.list
apt="apt-get -qq -o Dir::Etc::SourceList=$work/sources.list -o Dir::Etc::SourceParts=none"
apt="$apt -o Dir::State::Lists=$work/lists -o Dir::Cache=$work -o APT::Sandbox::User=$(id -un)"
version=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
$apt update
$apt source --download-only "python$version" libffi openssl sqlite3 zlib
for name in "python$version" libffi openssl sqlite3 zlib; do
    mkdir "$name"
    tar -xf "$name"_*.orig.tar.*[z2] -C "$name" --strip-components 1
done

# musl-gcc names glibc's folders as its own, and has no headers of the kernel.
cat >"$prefix/bin/cc" <<END
#!/bin/sh
case \$1 in *-print-multiarch) echo x86_64-linux-musl; exit ;; esac
exec musl-gcc -I"$prefix/include" -L"$prefix/lib" "\$@"
END
chmod +x "$prefix/bin/cc"
ln -sf /usr/include/linux /usr/include/asm-generic /usr/include/x86_64-linux-gnu/asm "$prefix/include"
export CC="$prefix/bin/cc" MAKEFLAGS="-s -j$(nproc)"

(cd libffi && ./configure --disable-shared --disable-docs --disable-multi-os-directory --with-pic \
    --prefix="$prefix" && make install)
(cd zlib && CFLAGS='-O0 -fPIC' ./configure --static --prefix="$prefix" && make install)
(cd sqlite3 && CC=gcc ./configure --disable-tcl && make sqlite3.c && cp sqlite3.h "$prefix/include" &&
    "$CC" -O0 -fPIC -c sqlite3.c && ar rc "$prefix/lib/libsqlite3.a" sqlite3.o)
(cd openssl && ./Configure linux-x86_64 -O0 no-shared no-module no-tests no-engine no-legacy \
    --prefix="$prefix" --libdir=lib && make install_dev)

cd "python$version"
./configure --prefix="$prefix" --build=x86_64-linux-musl --with-pkg-config=no --with-openssl="$prefix" \
    --without-ensurepip --disable-test-modules OPT='-O1 -DNDEBUG'
cat >Modules/Setup.local <<END
*static*
_ctypes $(cd Modules && echo _ctypes/_ctypes.c _ctypes/[cs]*.c) -lffi -DHAVE_FFI_PREP_CIF_VAR -DHAVE_FFI_PREP_CLOSURE_LOC -DHAVE_FFI_CLOSURE_ALLOC
_ssl _ssl.c -lssl -lcrypto
_hashlib _hashopenssl.c -lcrypto
zlib zlibmodule.c -lz
binascii binascii.c -lz
_sqlite3 $(cd Modules && echo _sqlite/*.c) -lsqlite3
*disabled*
_bz2 _crypt _curses _curses_panel _dbm _gdbm _lzma _tkinter _uuid nis ossaudiodev readline
END
make
make altbininstall inclinstall libainstall sharedinstall
cp -r Lib/. "$prefix/lib/python$version"
cp "$(cat pybuilddir.txt)"/_sysconfigdata*.py "$prefix/lib/python$version"

# Wheels bring libraries from Alpine, which crash on a musl before 1.2.4. So Debian 13's loader runs Python.
"$here/unpack-newer.sh" musl "$prefix/loader"
cat >"$prefix/bin/python" <<END
#!/bin/sh
exec "$prefix/loader/usr/lib/x86_64-linux-musl/libc.so" --argv0 "\$0" "$prefix/bin/python$version" "\$@"
END
chmod +x "$prefix/bin/python"
