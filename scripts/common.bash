# What the install scripts share. They source it.

# The same folder as internal/userdir names, where the tests look.
case $(uname) in
Darwin) user_dir=$HOME/Library/Caches/wasmrouter ;;
*) user_dir=${XDG_CACHE_HOME:-$HOME/.cache}/wasmrouter ;;
esac

# private_apt FOLDER ARGUMENTS runs apt-get in the folder, and keeps its lists there and its
# packages in FOLDER/archives. It needs no root, and runs none of the system's hooks.
private_apt() {
	local dir=$1
	shift
	if [ ! -d "$dir/lists" ]; then
		mkdir -p "$dir/lists/partial" "$dir/archives/partial"
		cat >"$dir/apt.conf" <<-CONF
			#clear APT::Update; #clear DPkg;
			Dir::State::lists "$dir/lists"; Dir::Cache "$dir"; Dir::Cache::archives "$dir/archives";
			Debug::NoLocking "true"; Acquire::Retries "3"; Acquire::Languages "none";
		CONF
		apt-get --config-file "$dir/apt.conf" update || return
	fi
	(cd "$dir" && apt-get --config-file "$dir/apt.conf" "$@")
}

# unpack_debian FOLDER ROOT ARGUMENTS unpacks packages into ROOT, with what they need that this system lacks.
unpack_debian() {
	local dir=$1 root=$2 package
	shift 2
	rm -rf "$root"
	mkdir -p "$root" && private_apt "$dir" install --yes --download-only --no-install-recommends "$@" || return
	for package in "$dir"/archives/*.deb; do
		dpkg-deb --extract "$package" "$root" || return
	done
}

conda=$(type -P micromamba mamba conda | head -n 1)

# create_from_conda_forge DOWNLOADS PREFIX PACKAGES makes a new environment, and leaves the user's own alone.
create_from_conda_forge() {
	local downloads=$1 prefix=$2
	shift 2
	rm -rf "$prefix"
	CONDA_PKGS_DIRS=$downloads MAMBA_ROOT_PREFIX=$downloads CONDA_REGISTER_ENVS=false \
		"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}
