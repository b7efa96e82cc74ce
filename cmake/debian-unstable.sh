# shellcheck shell=bash
# Unpacks packages of Debian's unstable suite into ./root, and installs nothing. Source it in an
# empty working directory.

# shellcheck disable=SC2016 # apt expands this
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
[[ -n $mirror ]] || {
  echo "${0##*/}: apt knows no Debian mirror, and this takes its packages from Debian" >&2
  exit 2
}
mkdir -p lists/partial cache
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >sources
unstable=(-qq -o Dir::Etc::sourcelist="$PWD/sources" -o Dir::Etc::sourceparts=-
  -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD/cache" -o APT::Sandbox::User="$(id -un)")
apt-get "${unstable[@]}" update

unpack_from_unstable() {
  local package
  apt-get "${unstable[@]}" download "$@"
  for package in "$@"; do dpkg-deb --extract "$package"_*.deb root; done
}

# Of a package that was unpacked, one on each line.
dependencies_of() { dpkg-deb --field "$1"_*.deb Depends | tr , '\n' | awk '{ print $1 }'; }
