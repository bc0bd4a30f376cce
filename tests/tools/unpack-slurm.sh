#!/usr/bin/env bash
# unpack-slurm.sh FOLDER: puts Debian's Slurm and munge into FOLDER, with their commands in FOLDER/bin.
#
# Installing these packages would start and enable system services. Unpacking them changes nothing outside FOLDER.
set -euo pipefail

packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2)
folder=$(realpath -m -- "$1")
[[ ! $folder/bin -nt $0 ]] || exit 0
type -P apt-get >/dev/null || exit

echo "To be unpacked into $1, not installed: ${packages[*]}" >&2
rm -rf "${folder:?}"/{archives,root,commands,bin}
mkdir -p "$folder"/{archives,commands}
cd "$folder/archives"
# The download fails if the package lists are absent or out of date.
apt-get -qq download "${packages[@]}" &>/dev/null || { apt-get -qq update && apt-get -qq download "${packages[@]}"; }
for archive in *.deb; do
    dpkg-deb --extract "$archive" ../root
done

cd "$folder"
plugins=$(echo root/usr/lib/*/slurm-wlm)
ln -sfn "$plugins" plugins
ln -sfn "${plugins%/*}" lib
# The daemons tell from their own names what they are.
for program in root/usr/sbin/*-wlm; do
    [[ ! -e $program ]] || mv "$program" "${program%-wlm}"
done
for program in root/usr/{bin,sbin}/*; do
    command=commands/${program##*/}
    cat >"$command" <<SCRIPT
#!/bin/sh
here=\${0%/bin/*}
export LD_LIBRARY_PATH="\$here/plugins:\$here/lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
exec "\$here/$program" "\$@"
SCRIPT
    chmod +x "$command"
done
rm -r archives
mv commands bin
