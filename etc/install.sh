#!/bin/sh
# Installs "postgresql", "venv" or a program that tests use, with the system's package manager.
# Where that needs a password, it prints the one command to run instead.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

root=yes
if [ "$1" = venv ]; then
    what="Python's venv module"
    has apt-get && install="apt-get update -qq && apt-get install -y -qq python3-venv"
elif [ "$1" != postgresql ]; then
    PATH="$PATH:/usr/sbin" has "$1" && exit
    what="$1"
    has apt-get && install="apt-get update -qq && apt-get install -y -qq --no-install-recommends ${2:-$1}"
else
    what="PostgreSQL 15 or later"
    if has apt-get; then
        # Debian's package would also make a cluster and start it. Duly needs only the programs.
        install="apt-get update -qq && apt-get install -y -qq postgresql-common"
        install="$install && mkdir -p /etc/postgresql-common/createcluster.d"
        install="$install && echo create_main_cluster=false >/etc/postgresql-common/createcluster.d/duly.conf"
        install="$install && apt-get install -y -qq postgresql"
        install="$install; rm -f /etc/postgresql-common/createcluster.d/duly.conf"
        by_hand="apt-get install postgresql"
    elif has dnf; then install="dnf install -y postgresql-server"
    elif has zypper; then install="zypper --non-interactive install postgresql-server"
    elif has pacman; then install="pacman -S --noconfirm postgresql"
    elif has apk; then install="apk add postgresql postgresql-client"
    elif has brew; then install="brew install postgresql@17" root=no
    fi
fi

if [ -z "${install:-}" ]; then
    echo "Duly needs $what. Install it, and run make again." >&2
    exit 1
elif [ $root = no ] || [ "$(id -u)" = 0 ]; then
    as=""
elif has sudo && sudo -n true 2>/dev/null; then
    as="sudo -n"
else
    echo "Duly needs $what. Run this, and then make again:" >&2
    echo "    sudo sh -c '${by_hand:-$install}'" >&2
    exit 1
fi
echo "Installing $what" >&2
$as env DEBIAN_FRONTEND=noninteractive sh -c "$install" >&2
