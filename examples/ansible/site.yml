- name: Configure the shop
  hosts: web
  gather_facts: false
  tasks:
    - name: Write its settings
      ansible.builtin.template:
        src: shop.conf.j2
        dest: /etc/shop.conf
        mode: "0600"
