packages=(chromium fonts-dejavu-core iproute2 mariadb-server munge openssl prometheus slurm-wlm slurmdbd sudo)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi
