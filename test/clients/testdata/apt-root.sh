# Has apt and dpkg install into ./root: the base template has neither /etc/apt nor a package database.
mkdir -p root/etc/apt/{apt.conf.d,preferences.d,sources.list.d} root/var/{cache/apt,lib/apt,lib/dpkg,log/apt}
touch root/var/lib/dpkg/status
export APT_CONFIG=$PWD/apt.conf
cat >"$APT_CONFIG" <<END
Dir "$PWD/root";
DPkg::Options { "--root=$PWD/root"; "--log=$PWD/root/var/log/dpkg.log"; "--force-not-root"; };
END
