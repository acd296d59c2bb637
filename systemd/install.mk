# install, uninstall and deb. Each part is also a package, and has a goal: install-client and so on.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd

PARTS := client daemon dev
.PHONY: install uninstall deb $(PARTS:%=install-%)

# Each file is METHOD:SOURCE:DESTINATION.
client_FILES = \
    program:$(CTL):$(BINDIR)/gpujobctl \
    copy:$(LIBRARY).$(VERSION):$(LIBDIR)/libgpujob.so.$(VERSION) \
    link:libgpujob.so.$(VERSION):$(LIBDIR)/$(SONAME) \
    manual:client/ctl/gpujobctl.1.scd:$(DATADIR)/man/man1/gpujobctl.1 \
    copy:client/ctl/gpujobctl.bash:$(DATADIR)/bash-completion/completions/gpujobctl
daemon_FILES = \
    program:$(DAEMON):$(BINDIR)/gpujobd \
    manual:daemon/gpujobd.1.scd:$(DATADIR)/man/man1/gpujobd.1 \
    copy:systemd/sysusers.conf:$(PREFIX)/lib/sysusers.d/gpujob.conf \
    $(foreach unit,$(wildcard systemd/system/* systemd/user/*), \
        template:$(unit):$(unit:systemd/%=$(UNITDIR)/%))
dev_FILES = \
    copy:client/gpujob.h:$(INCLUDEDIR)/gpujob.h \
    link:$(SONAME):$(LIBDIR)/libgpujob.so \
    manual:client/lib/gpujob.3.scd:$(DATADIR)/man/man3/gpujob.3 \
    template:client/lib/gpujob.pc.in:$(LIBDIR)/pkgconfig/gpujob.pc

install_program = install -D -m 755 $(1) $(2)
install_copy = install -D -m 644 $(1) $(2)
install_link = $(call install_copy,/dev/null,$(2)) && ln -sf $(1) $(2)
install_manual = $(call install_copy,/dev/null,$(2)) && scdoc <$(1) >$(2)
install_template = $(call install_copy,/dev/null,$(2)) && sed \
    $(foreach name,PREFIX BINDIR LIBDIR INCLUDEDIR VERSION,-e 's|@$(name)@|$($(name))|g') $(1) >$(2)

field = $(word $(1),$(subst :, ,$(2)))
destination = "$(DESTDIR)$(call field,3,$(1))"
define install_file
@echo install $(call destination,$(1))
@$(call install_$(call field,1,$(1)),$(call field,2,$(1)),$(call destination,$(1)))

endef

$(PARTS:%=install-%): install-%: all
	$(foreach file,$($*_FILES),$(call install_file,$(file)))

install: $(PARTS:%=install-%)
	@if [ -z "$(DESTDIR)" ] && [ -w /etc/ld.so.cache ]; then ldconfig; fi

uninstall:
	rm -f $(foreach part,$(PARTS),$(foreach file,$($(part)_FILES),$(call destination,$(file))))

deb: all
	rm -rf $(BUILD)/deb
	$(foreach part,$(PARTS),$(MAKE) -s -o all install-$(part) PREFIX=/usr \
	    LIBDIR=/usr/lib/$$($(CC) -print-multiarch) DESTDIR=$(BUILD)/deb/debian/gpujob-$(part) &&) \
	    systemd/packaging/pack $(BUILD)/deb $(VERSION)
