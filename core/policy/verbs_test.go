package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/fixtures/peers"
)

func suggested(name string) string {
	effects := new(policy.Policy).Effects(policy.Tool{Server: "s", Name: name})
	var words []string
	for _, effect := range effects[1:] {
		words = append(words, effect.String())
	}
	return strings.Join(words, " ")
}

func TestEffectsThatNamesSuggest(t *testing.T) {
	for want, names := range map[string]string{
		"delete": `delete_file pods_delete API-delete-a-block DeleteBucket s3DeleteObject files.remove DROP_TABLE drop-database
			mailing_list_delete mongo_find_and_delete clear_cache cache_flush batch_delete delete_post delete_message rm`,
		"send":         `sendEmail sendSMSAlert gmail_send_message reply_to_thread forward_email create_message messages_create`,
		"send publish": `slack_post_message chat_postMessage`,
		"draft":        `create_draft draft_email create_email_draft`,
		"draft send":   `send_draft`,
		"publish":      `publish_package git_push create_post post_tweet create_release deploy share_file`,
		"purchase": `create_payment create_payment_link payments_create buy_domain purchase_item place_order order_create create_refund
			refund_charge create_subscription transfer_funds create_transfer book_flight create_checkout_session`,
		"admin":        `grant_access revoke_token add_collaborator set_permissions assign_role_to_user create_user add_team_member admin_restart`,
		"delete admin": `delete_user remove_member_from_team`,
		"": `list_payments get_deleted_items get_delete_status getPermissions search_and_replace slack_list_posts stripe_list_payments
			payments_list refund_get purchase_order_get admin_list_users post_get post_list order_status API-post-search API-post-page
			browser_navigate browser_drop drag_and_drop browser_navigate_forward port_forward undelete sender_info dropdown_select
			git_checkout create_branch transfer_issue update_sort_order update_user_status create_webhook_subscription
			add_label_to_message mark_message_read payment_status 删除 _ aVeryLongWordThatIsNoVerbAtAllxxxxxxxxxxxxxxxxxxx`,
	} {
		for name := range strings.FieldsSeq(names) {
			if got := suggested(name); got != want {
				t.Errorf("%s suggests %q, want %q", name, got, want)
			}
		}
	}
}

func TestEffectsSuggestedInRealToolLists(t *testing.T) {
	lists, _ := filepath.Glob(peers.SharedData("tools/*.json"))
	if len(lists) == 0 {
		t.Skip("no tool lists")
	}
	got := map[string]string{}
	for _, list := range lists {
		text, err := os.ReadFile(list)
		if err != nil {
			t.Fatal(err)
		}
		for _, tool := range rawjson.Value(text).Elements() {
			if name, _ := tool.Get("name").Text(); suggested(name) != "" {
				got[name] = suggested(name)
			}
		}
	}
	want := map[string]string{}
	for effect, names := range map[string]string{
		"delete": `API-delete-a-block delete_entities delete_file delete_observations delete_pending_pull_request_review
			delete_relations delete_repository pods_delete remove_sub_issue resources_delete`,
		"send":    `API-create-a-comment add_issue_comment add_pull_request_review_comment add_reply_to_pull_request_comment`,
		"publish": `create_gist push_files`,
	} {
		for name := range strings.FieldsSeq(names) {
			want[name] = effect
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
