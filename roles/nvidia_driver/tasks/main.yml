---
- name: Note that the driver is unfinished
  allready_files:
    files: [{path: /etc/allready/driver-unfinished, content: "", base64: false}]
  when: nvidia_driver_steps.for_next_boot

- name: Install the driver's packages
  allready_packages:
    repositories: "{{ nvidia_driver_repositories }}"
    order: "{{ item }}"
  loop: "{{ nvidia_driver_steps.orders }}"
  loop_control:
    label: "{{ item.install | join(' ') }}"

- name: Build the kernel module
  ansible.builtin.command:
    argv: [dkms, autoinstall, -k, "{{ item }}"]
  loop: "{{ nvidia_driver_steps.build_for }}"
  changed_when: true

- name: Hold the driver against upgrades
  allready_packages:
    repositories: "{{ nvidia_driver_repositories }}"
    hold: "{{ nvidia_driver_steps.hold }}"
  when: nvidia_driver_steps.hold is not none

- name: Switch nouveau off and persistence on
  allready_files:
    files: "{{ nvidia_driver_steps.files }}"
  when: nvidia_driver_steps.files | length > 0

- name: Rebuild the initramfs
  ansible.builtin.command:
    argv: "{{ nvidia_driver_steps.initramfs }}"
  when: nvidia_driver_steps.initramfs | length > 0
  changed_when: true

- name: Note that the driver waits for a reboot
  ansible.builtin.command:
    argv: [mv, /etc/allready/driver-unfinished, /run/allready-reboot-needed]
  when: nvidia_driver_steps.for_next_boot
  changed_when: true

# Not the systemd module, whose enable always reloads.
- name: Enable the driver's services # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'enable'] + nvidia_driver_steps.services + ([] if nvidia_driver_reload else ['--no-reload']) }}"
  when: nvidia_driver_steps.services | length > 0
  changed_when: true

# This loads a new driver where nothing holds the GPUs. Elsewhere the services start at the reboot.
- name: See whether the driver runs
  ansible.builtin.command:
    argv: [nvidia-smi, --list-gpus]
  when: nvidia_driver_steps.services | length > 0
  timeout: 120
  register: nvidia_driver_trial
  changed_when: false
  failed_when: false

# One that does not stay up is for the verdict to name.
- name: Start the driver's services # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: "{{ ['systemctl', 'start'] + nvidia_driver_steps.services }}"
  when: nvidia_driver_trial.rc | default(1) == 0
  changed_when: true
  failed_when: false
