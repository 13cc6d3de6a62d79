//! The options of each launcher. An option that is missing here is handled as unknown, which is safe but may leave the
//! operand ambiguous. A `--no-*` option is a switch unless it is listed with a value.

use super::options::{OptionRole, OptionTable};

/// npm 11 and npx, without the options that only unrelated commands read.
pub static NPM: OptionTable = OptionTable {
    switches: "-D -E -O -P -S -d -dd -ddd -f -g -q -s -ws -y --all --allow-same-version --allow-scripts-pending \
        --allow-scripts-pin --always-auth --always-spawn --audit --bin-links --browser --bypass-2fa --commit-hooks \
        --dangerously-allow-all-scripts --description --dev --dry-run --engine-strict --force --foreground-scripts \
        --format-package-lock --fund --git-tag-version --global --global-style --if-present --ignore-existing \
        --ignore-scripts --include-attestations --include-staged --include-workspace-root --install-links --json \
        --legacy-bundling --legacy-peer-deps --link --local --long --no --offline --omit-lockfile-registry-resolved \
        --optional --package-lock --package-lock-only --packages-all --parseable --prefer-dedupe --prefer-offline \
        --prefer-online --production --progress --provenance --quiet --read-only --rebuild-bundle --save \
        --save-bundle --save-dev --save-exact --save-optional --save-peer --save-prod --shrinkwrap --silent \
        --strict-allow-scripts --strict-peer-deps --strict-ssl --timing --unicode --update-notifier --usage \
        --verbose --version --versions --workspaces --workspaces-update --ws --yes",
    with_value: "-C -L -n -w --_auth --access --allow-directory --allow-file --allow-git --allow-remote \
        --allow-scripts --also --audit-level --auth-type --before --ca --cache --cache-max --cache-min --cafile \
        --cert --cidr --cpu --depth --editor --enjoy-by --expires --fetch-retries --fetch-retry-factor \
        --fetch-retry-maxtimeout --fetch-retry-mintimeout --fetch-timeout --git --globalconfig --heading \
        --https-proxy --include --install-strategy --key --libc --local-address --location --lockfile-version \
        --loglevel --logs-dir --logs-max --maxsockets --message --min-release-age --min-release-age-exclude --name \
        --node-arg --node-gyp --node-options --noproxy --npm --omit --only --orgs --orgs-permission --os --otp \
        --pack-destination --packages --packages-and-scopes-permission --password --prefix --preid --provenance-file \
        --proxy --reg --registry --replace-registry-host --save-prefix --scope --scopes --script-shell --shell --tag \
        --tag-version-prefix --token-description --umask --user-agent --userconfig --viewer --which --workspace",
    with_role: &[("-p --package", OptionRole::Provider), ("-c --call", OptionRole::Script)],
};

/// pnpm 12.
pub static PNPM: OptionTable = OptionTable {
    switches: "-D -c -g -h -r -s -v -w -y --aggregate-output --color --fail-if-no-match --frozen-lockfile --global \
        --help --ignore-scripts --ignore-workspace --include-workspace-root --offline --parallel --prefer-offline \
        --recursive --reverse --shell-mode --silent --sort --stream --use-stderr --version --workspace-root --yes",
    with_value: "-C -F --allow-build --changed-files-ignore-pattern --cpu --dir --env-file --filter --filter-prod \
        --http-proxy --https-proxy --libc --loglevel --no-proxy --npmrc-auth-file --os --registry --reporter \
        --state-dir --store-dir --test-pattern --workspace-concurrency --workspace-packages",
    with_role: &[("-p --package", OptionRole::Provider)],
};

/// Yarn 1 and 4.
pub static YARN: OptionTable = OptionTable {
    switches: "-B -D -T -q -s -y --binaries-only --frozen-lockfile --immutable --inspect --inspect-brk \
        --non-interactive --offline --prefer-offline --quiet --silent --top-level --verbose",
    with_value: "--cache-folder --cwd --https-proxy --modules-folder --mutex --proxy --registry --require \
        --use-yarnrc",
    with_role: &[("-p --package", OptionRole::Provider)],
};

/// Bun 1.5 and bunx.
pub static BUN: OptionTable = OptionTable {
    switches: "-b -g -i -y --bun --frozen-lockfile --global --hot --if-present --ignore-scripts --inspect \
        --prefer-latest --prefer-offline --silent --smol --trust --use-bundled-ca --use-openssl-ca --use-system-ca \
        --verbose --watch --yes",
    with_value: "-F -d -e -r --ca --cafile --conditions --cwd --define --env-file --eval --filter --import \
        --minimum-release-age --port --preload --print --registry --require --shell --tsconfig-override",
    with_role: &[("-p --package", OptionRole::Provider)],
};

/// `deno run` and `deno x`. A permission's value must be attached with `=`.
pub static DENO: OptionTable = OptionTable {
    switches: "-A -E -I -N -P -R -S -W -h -q -r -t -y --allow-all --allow-env --allow-ffi --allow-import --allow-net \
        --allow-read --allow-run --allow-scripts --allow-sys --allow-write --cached-only --check --coverage \
        --cpu-prof --cpu-prof-flamegraph --cpu-prof-md --deny-env --deny-ffi --deny-import --deny-net --deny-read \
        --deny-run --deny-sys --deny-write --env-file --frozen --help --ignore-env --ignore-read --inspect \
        --inspect-brk --inspect-wait --lock --node-modules-dir --permission-set --quiet --reload --tunnel --unstable \
        --v8-flags --vendor --watch --watch-exclude --watch-hmr --yes",
    with_value: "-L -c --cert --conditions --config --cpu-prof-dir --cpu-prof-interval --cpu-prof-name --ext \
        --import-map --location --log-level --minimum-dependency-age --node-modules-linker --preload --require \
        --seed",
    with_role: &[("-p --package", OptionRole::Provider)],
};

/// uvx, `uv tool`, `uv run` and `uv pip install`. The `--package` of `uv run` is a workspace member.
pub static UV: OptionTable = OptionTable {
    switches: "-U -V -h -m -n -q -s -v --active --all-extras --all-groups --all-packages --compile-bytecode --exact \
        --force --frozen --gui-script --help --isolated --lfs --locked --managed-python --module --native-tls \
        --offline --only-dev --preview --quiet --refresh --reinstall --script --system --system-certs --upgrade \
        --verbose --version",
    with_value: "-C -P -b -c -e -f -i -p -r --allow-insecure-host --build-constraints --cache-dir --color \
        --config-file --config-setting --config-settings --config-settings-package --constraint --constraints \
        --default-index --directory --editable --env-file --exclude-newer --exclude-newer-package --extra \
        --extra-index-url --find-links --fork-strategy --group --index --index-strategy --index-url \
        --keyring-provider --link-mode --no-binary-package --no-build-isolation-package --no-build-package \
        --no-editable-package --no-extra --no-group --no-sources-package --only-group --override --overrides \
        --package --prerelease --prerelease-package --preview-features --project --python --python-platform \
        --python-preference --refresh-package --reinstall-package --requirements --resolution --torch-backend \
        --trusted-host --upgrade-group --upgrade-package --with-editable --with-requirements",
    with_role: &[("--from", OptionRole::Provider), ("-w --with", OptionRole::Dependencies)],
};

/// `pipx run` and `pipx install`.
pub static PIPX: OptionTable = OptionTable {
    switches: "-e -f -q -v --editable --fetch-missing-python --force --global --include-deps --path --pypackages \
        --quiet --refresh --skip-maintenance --system-site-packages --verbose",
    with_value: "-i --backend --cooldown --fetch-python --index-url --pip-args --python --python-args --suffix",
    with_role: &[("--spec", OptionRole::Provider), ("--with --preinstall", OptionRole::Dependencies)],
};

/// `pip install`.
pub static PIP: OptionTable = OptionTable {
    switches: "-I -U -q -v --break-system-packages --disable-pip-version-check --force-reinstall --ignore-installed \
        --isolated --pre --prefer-binary --quiet --require-hashes --upgrade --user --verbose",
    with_value: "-c -e -f -i -r -t --cache-dir --cert --client-cert --constraint --editable --extra-index-url \
        --find-links --index-url --no-binary --only-binary --prefix --progress-bar --proxy --python --requirement \
        --retries --root --root-user-action --target --timeout --trusted-host",
    with_role: &[],
};

/// The options of Docker and Podman before a subcommand.
pub static CONTAINER_ENGINE: OptionTable = OptionTable {
    switches: "-D -r -v --debug --remote --tls --tlsverify --version",
    with_value: "-H -c -l --cgroup-manager --config --connection --context --host --identity --log-level --root \
        --runroot --runtime --storage-driver --tlscacert --tlscert --tlskey --url",
    with_role: &[],
};

/// `docker run` and `podman run`.
pub static CONTAINER_RUN: OptionTable = OptionTable {
    switches: "-P -d -i -q -t --detach --disable-content-trust --env-host --help --http-proxy --init --interactive \
        --oom-kill-disable --passwd --privileged --publish-all --quiet --read-only --read-only-tmpfs --replace --rm \
        --rmi --rootfs --sig-proxy --tls-verify --tty --use-api-socket",
    with_value: "-a -c -e -h -l -m -p -u -v -w --add-host --annotation --arch --attach --authfile --blkio-weight \
        --blkio-weight-device --cap-add --cap-drop --cgroup-parent --cgroupns --cgroups --cidfile --cpu-count \
        --cpu-percent --cpu-period --cpu-quota --cpu-rt-period --cpu-rt-runtime --cpu-shares --cpus --cpuset-cpus \
        --cpuset-mems --creds --detach-keys --device --device-cgroup-rule --device-read-bps --device-read-iops \
        --device-write-bps --device-write-iops --dns --dns-opt --dns-option --dns-search --domainname --entrypoint \
        --env --env-file --expose --gidmap --gpus --group-add --health-cmd --health-interval --health-retries \
        --health-start-interval --health-start-period --health-timeout --hostname --io-maxbandwidth --io-maxiops \
        --ip --ip6 --ipc --isolation --label --label-file --link --link-local-ip --log-driver --log-opt \
        --mac-address --memory --memory-reservation --memory-swap --memory-swappiness --mount --name --net \
        --net-alias --network --network-alias --oom-score-adj --os --pid --pids-limit --platform --pod --publish \
        --pull --restart --runtime --sdnotify --secret --security-opt --shm-size --stop-signal --stop-timeout \
        --storage-opt --sysctl --systemd --timeout --tmpfs --tz --uidmap --ulimit --umask --user --userns --uts \
        --volume --volume-driver --volumes-from --workdir",
    with_role: &[],
};
