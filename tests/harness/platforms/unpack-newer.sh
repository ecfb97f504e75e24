#!/bin/sh
# Unpacks a package of Debian 13 into the folder given, and leaves the system's apt as it is.
set -eu
package=$1 prefix=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lists/partial
apt-get indextargets --format 'deb $(REPO_URI) trixie main' 'Label: Debian' | head -1 >sources.list
apt="apt-get -qq -o Dir::Etc::SourceList=$work/sources.list -o Dir::Etc::SourceParts=none"
apt="$apt -o Dir::State::Lists=$work/lists -o Dir::Cache=$work -o APT::Sandbox::User=$(id -un)"
$apt update
$apt download "$package/trixie"
dpkg-deb --extract ./*.deb "$prefix"
